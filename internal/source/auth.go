package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/trueup-dev/trueup/internal/redact"
)

// session is one conversation with a server.
type session interface {
	AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error)
	UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// authenticator opens sessions with what a secret holds, under the keys that Flux uses.
// It keeps its connections and its token for as long as that stays the same.
type authenticator struct {
	secret Secret
	// public leaves out all that proves who the agent is.
	public bool

	keys      map[string][]byte
	transport *http.Transport
	app       *ghinstallation.Transport
	// hidden are the values that no message may show.
	hidden redact.Secrets
}

// Editors and echo end a file with a line break.
func (l *authenticator) getSecretValue(key string) string {
	return strings.TrimRight(string(l.keys[key]), "\r\n")
}

func (l *authenticator) close() {
	if l.transport != nil {
		l.transport.CloseIdleConnections()
	}
	l.transport, l.app = nil, nil
}

// load reads the secret again.
func (l *authenticator) load(address *url.URL) error {
	keys, err := l.secret.read()
	if err != nil {
		return err
	}
	if old, has := keys["caFile"]; has && len(keys["ca.crt"]) == 0 {
		keys = maps.Clone(keys)
		keys["ca.crt"] = old
	}
	if l.public {
		keys = map[string][]byte{"ca.crt": keys["ca.crt"]}
	}
	if !maps.EqualFunc(keys, l.keys, bytes.Equal) {
		l.close()
	}
	l.keys, l.hidden = keys, redact.Secrets{Delimited: true}
	password, hasPassword := address.User.Password()
	for _, value := range []string{l.getSecretValue("password"), l.getSecretValue("bearerToken"), password} {
		l.hidden.Add(value)
	}
	if !hasPassword && address.Scheme != "ssh" {
		l.hidden.Add(address.User.Username())
	}
	return nil
}

func (l *authenticator) prepareHTTP(ctx context.Context, address *url.URL) (transport.AuthMethod, error) {
	if l.transport == nil {
		config, err := l.buildTLSConfig()
		if err != nil {
			return nil, err
		}
		// The default one follows the proxy variables.
		l.transport = http.DefaultTransport.(*http.Transport).Clone() //nolint:forcetypeassert // Nothing replaces it.
		l.transport.TLSClientConfig = config
	}
	return l.buildHTTPAuth(ctx, address)
}

func (l *authenticator) open(ctx context.Context, address *url.URL) (session, error) {
	if err := l.load(address); err != nil {
		return nil, err
	}
	if address.Scheme == "ssh" {
		return l.dialSSH(ctx, address)
	}
	auth, err := l.prepareHTTP(ctx, address)
	if err != nil {
		return nil, err
	}
	endpoint, err := transport.NewEndpoint(address.String())
	if err != nil {
		return nil, err
	}
	return githttp.NewClient(&http.Client{Transport: l.transport}).NewUploadPackSession(endpoint, auth)
}

func (l *authenticator) buildTLSConfig() (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if ca := l.keys["ca.crt"]; len(ca) > 0 {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, l.secret.newKeyError("ca.crt", "holds no certificate; give the CA's in PEM")
		}
	}
	if len(l.keys["tls.crt"])+len(l.keys["tls.key"]) > 0 {
		pair, err := tls.X509KeyPair(l.keys["tls.crt"], l.keys["tls.key"])
		if err != nil {
			return nil, l.secret.newKeyError("tls.crt and tls.key", "are not a certificate and its key; give both in PEM, with no passphrase")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (l *authenticator) buildHTTPAuth(ctx context.Context, address *url.URL) (transport.AuthMethod, error) {
	switch {
	case l.getSecretValue("githubAppID") != "":
		token, err := l.getAppToken(ctx, address)
		l.hidden.Add(token)
		return &githttp.BasicAuth{Username: "x-access-token", Password: token}, err
	case l.getSecretValue("bearerToken") != "":
		return &githttp.TokenAuth{Token: l.getSecretValue("bearerToken")}, nil
	case l.getSecretValue("password") != "":
		// Hosts that take a token as the password want any user but an empty one.
		return &githttp.BasicAuth{Username: cmp.Or(l.getSecretValue("username"), address.User.Username(), "git"), Password: l.getSecretValue("password")}, nil
	case l.secret.Location != "" && !l.public && len(l.keys["ca.crt"])+len(l.keys["tls.crt"]) == 0:
		return nil, actionableError(fmt.Sprintf("there is no password in %s; create the Secret with the keys username and password, which may be a token, "+
			"or with bearerToken, githubAppID, ca.crt or tls.crt", l.secret.Location))
	}
	return nil, nil
}

// getAppToken returns a GitHub App's token, and gets a new one a minute before the last expires.
func (l *authenticator) getAppToken(ctx context.Context, address *url.URL) (string, error) {
	if l.app == nil {
		id, idErr := strconv.ParseInt(l.getSecretValue("githubAppID"), 10, 64)
		installation, installationErr := strconv.ParseInt(l.getSecretValue("githubAppInstallationID"), 10, 64)
		if installationErr != nil && l.getSecretValue("githubAppInstallationOwner") != "" {
			return "", l.secret.newKeyError("githubAppInstallationOwner", "is not read; add githubAppInstallationID, the number that ends the URL of the installation's settings")
		}
		if idErr != nil || installationErr != nil {
			return "", l.secret.newKeyError("githubAppID and githubAppInstallationID", "must both be numbers; take them from the App's and the installation's settings")
		}
		if l.getSecretValue("githubAppBaseURL") == "" && address.Hostname() != "github.com" {
			return "", l.secret.newKeyError("githubAppBaseURL", "is missing; for GitHub Enterprise it is https://HOST/api/v3")
		}
		app, err := ghinstallation.New(l.transport, id, installation, l.keys["githubAppPrivateKey"])
		if err != nil {
			return "", l.secret.newKeyError("githubAppPrivateKey", "is not an RSA key; give the .pem file that GitHub made")
		}
		l.app, app.BaseURL = app, cmp.Or(strings.TrimRight(l.getSecretValue("githubAppBaseURL"), "/"), app.BaseURL)
	}
	token, err := l.app.Token(ctx)
	if refusal, is := errors.AsType[*ghinstallation.HTTPError](err); is && refusal.Response != nil {
		_ = refusal.Response.Body.Close()
		return "", actionableError(fmt.Sprintf("GitHub refuses the App a token, with status %d; check its two ids and its key in %s, and the clock", refusal.Response.StatusCode, l.secret.Location))
	}
	return token, err
}
