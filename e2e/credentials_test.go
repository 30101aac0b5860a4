package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// RequireGitHeader has the remote require one Authorization header, and echo any other.
func (w *testEnv) RequireGitHeader(header string) {
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != header {
			http.Error(rw, "wrong: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

func basic(user, password string) string {
	r := &http.Request{Header: http.Header{}}
	r.SetBasicAuth(user, password)
	return r.Header.Get("Authorization")
}

// ExpectAuthFailure gives the running agent a secret, and waits for the error that this causes.
func (w *testEnv) ExpectAuthFailure(keys files, texts ...string) {
	w.t.Helper()
	w.WriteSecret("auth", keys)
	w.WaitForEvent(append(texts, "SyncFailed")...)
}

// ExpectAuthSuccess gives the running agent a secret, and expects a push to be deployed.
func (w *testEnv) ExpectAuthSuccess(keys files) {
	w.t.Helper()
	w.WriteSecret("auth", keys)
	tag := fmt.Sprint(time.Now().UnixNano())
	w.Push(web(tag))
	w.ExpectField("deployment/web", image, "web:"+tag)
}

func newPrivateRepoEnv(t *testing.T) *testEnv {
	t.Helper()
	w := newTestEnv(t, plain, oneSync)
	w.source = "secret: auth"
	w.Push(web("1"))
	return w
}

func TestHTTPSCredentials(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	certificate, key := w.GenerateCertificate("DNS:client")
	otherCertificate, otherKey := w.GenerateCertificate("DNS:client")
	address, ca := w.ServeTLS(certificate)
	w.url = "https://" + address + "/deploy.git"
	w.Launch()
	w.WaitForEvent("SyncFailed", "cannot read the secret", "no such file")

	w.ExpectAuthFailure(files{"password": "CANARY0"}, "unknown authority", "as ca.crt")
	w.ExpectAuthFailure(files{"ca.crt": "CANARY"}, "ca.crt in", "holds no certificate")
	w.ExpectAuthFailure(files{"ca.crt": ca, "tls.crt": certificate, "tls.key": otherKey}, "are not a certificate and its key")
	w.ExpectAuthFailure(files{"ca.crt": ca, "tls.crt": otherCertificate, "tls.key": otherKey}, "check tls.crt and tls.key")
	secured := files{"ca.crt": ca, "tls.crt": certificate, "tls.key": key}
	w.ExpectAuthSuccess(secured)

	for header, keys := range map[string]files{
		basic("deploy", "CANARY1"): {"username": "deploy\r\n", "password": "CANARY1\n"},
		basic("git", "CANARY2"):    {"password": "CANARY2"},
		"Bearer CANARY3":           {"bearerToken": "CANARY3\n"},
	} {
		refusals := len(w.ListEvents("refuses access"))
		w.RequireGitHeader(header)
		w.WaitUntil("the last credentials to be refused", func() bool { return len(w.ListEvents("refuses access")) > refusals })
		w.ExpectAuthSuccess(merged(secured, keys))
	}
	w.ExpectNoCanary()
}

func TestProxyVariables(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	address, ca := w.ServeTLS("")
	w.url, w.env = "https://git.invalid/deploy.git", []string{"HTTPS_PROXY=" + w.StartTunnel(address), "NO_PROXY=", "no_proxy="}
	w.Launch()
	w.ExpectAuthSuccess(files{"ca.crt": ca})
}

func TestGitHubAppTokenIsRenewedBeforeItExpires(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	certificate, key := w.GenerateCertificate("DNS:app")
	_, otherKey := w.GenerateCertificate("DNS:app")
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	require(t, err)

	var expiries sync.Map
	var issued, refused atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims, func(*jwt.Token) (any, error) { return pair.Leaf.PublicKey, nil })
		if err != nil || claims.Issuer != "12" || r.Method+r.URL.Path != "POST/api/v3/app/installations/34/access_tokens" {
			http.Error(rw, "CANARY", http.StatusUnauthorized)
			return
		}
		// The agent renews a minute early.
		token, expiry := fmt.Sprint("CANARY", issued.Add(1)), time.Now().Add(63*time.Second)
		expiries.Store(token, expiry)
		rw.WriteHeader(http.StatusCreated)
		fmt.Fprintf(rw, `{"token": %q, "expires_at": %q}`, token, expiry.UTC().Format(time.RFC3339))
	}))
	defer api.Close()
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		user, token, _ := r.BasicAuth()
		if _, known := expiries.Load(token); !known || user != "x-access-token" {
			refused.Add(1)
			http.Error(rw, token, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(rw, r)
	})

	app := files{"githubAppID": "12\n", "githubAppInstallationID": "34", "githubAppPrivateKey": key}
	w.WriteSecret("auth", app)
	w.Launch()
	w.WaitForEvent("SyncFailed", "githubAppBaseURL", "is missing")
	app["githubAppBaseURL"] = api.URL + "/api/v3/"
	w.ExpectAuthFailure(merged(app, files{"githubAppPrivateKey": otherKey}), "GitHub refuses the App a token, with status 401")
	w.ExpectAuthSuccess(app)
	w.WaitUntil("two renewals", func() bool { return issued.Load() >= 3 })
	w.ExpectAuthSuccess(app)
	if polls := w.remote.Listings.Load(); refused.Load() > 0 || issued.Load() >= polls {
		t.Errorf("%d polls took %d tokens, and %d were refused", polls, issued.Load(), refused.Load())
	}
	w.ExpectNoCanary()
}

func TestSSHKeysAndHostKeys(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	server, locked, next := w.ServeSSH(), w.GenerateSSHKey("ed25519", "CANARY-phrase"), w.GenerateSSHKey("rsa", "")
	writeFiles(t, "/", files{server.authorized: w.readFile(locked + ".pub")})
	keys := files{"identity": w.readFile(locked), "password": "CANARY-phrase\n"}
	w.WriteSecret("auth", files{"identity": w.readFile(locked + ".pub")})
	w.Launch()
	w.WaitForEvent("SyncFailed", "identity in", "is not a private key")
	w.ExpectAuthFailure(merged(keys, files{"password": "CANARY-wrong"}), "has a passphrase, and password is not it")

	w.ExpectAuthFailure(keys, "the host's key is unknown")
	line := regexp.MustCompile(`\[127\S+ \S+ \S+$`).FindString(w.ListEvents("the host's key is unknown")[0])
	w.ExpectAuthSuccess(merged(keys, files{"known_hosts": line}))
	for _, sort := range []string{"ed25519", "ecdsa"} {
		w.ExpectAuthSuccess(merged(keys, files{"known_hosts": server.knownHost(sort)}))
	}
	impostor := strings.Replace(server.knownHost("ed25519"), server.hostKeys["ed25519"], w.readFile(locked+".pub"), 1)
	w.ExpectAuthFailure(merged(keys, files{"known_hosts": impostor}), "which is not the one that known_hosts")

	rotated := files{"identity": w.readFile(next), "known_hosts": server.knownHost("ecdsa")}
	w.ExpectAuthFailure(rotated, "the server refuses the key")
	writeFiles(t, "/", files{server.authorized: w.readFile(next + ".pub")})
	w.ExpectAuthSuccess(rotated)

	w.url += "-none"
	w.Reload(oneSync)
	w.WaitForEvent("SyncFailed", "does not appear to be a git repository", "check the repository's path")
	w.ExpectNoCanary()
}

func TestSCPStyleURLThroughASOCKSProxy(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	server, key := w.ServeSSH(), w.GenerateSSHKey("ed25519", "")
	writeFiles(t, "/", files{server.authorized: w.readFile(key + ".pub")})
	// Such a URL has no port, so only a proxy can lead it to the test's server.
	socks := w.listen(func(near *net.TCPConn) {
		far, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.address)
		if err != nil {
			return
		}
		defer far.Close()
		for _, answer := range [][]byte{{5, 0}, {5, 0, 0, 1, 0, 0, 0, 0, 0, 0}} {
			_, _ = near.Read(make([]byte, 300))
			_, _ = near.Write(answer)
		}
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	})
	w.url, w.env = server.user+"@git.invalid:"+w.remote.Bare, []string{"ALL_PROXY=socks5://" + socks, "NO_PROXY=", "no_proxy="}
	w.Launch()
	w.ExpectAuthSuccess(files{"identity": w.readFile(key), "known_hosts": "git.invalid " + server.hostKeys["ecdsa"]})
}

func TestSilentSSHServerHangsNothing(t *testing.T) {
	t.Parallel()
	w := newPrivateRepoEnv(t)
	w.url, w.interval = "ssh://"+w.listen(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })+"/deploy.git", "200ms, timeout: 1s"
	w.WriteSecret("auth", files{"identity": w.readFile(w.GenerateSSHKey("ed25519", ""))})
	w.Launch()
	w.WaitForEvent("SyncFailed", "the server was silent for 1s")
	w.Stop()
}

func TestSubmodulesGetCredentialsOnlyOnTheirOwnHost(t *testing.T) {
	t.Parallel()
	w, elsewhere := newPrivateRepoEnv(t), newTestEnv(t, plain, "")
	var leaked atomic.Bool
	elsewhere.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		leaked.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		next.ServeHTTP(rw, r)
	})
	w.RequireGitHeader(basic("git", "CANARY"))
	w.WriteSecret("auth", files{"password": "CANARY"})
	pin := func(dir, url, commit string) {
		w.RunGit("config", "--file", ".gitmodules", "submodule."+dir+".path", dir)
		w.RunGit("config", "--file", ".gitmodules", "submodule."+dir+".url", url)
		w.RunGit("add", ".gitmodules")
		w.RunGit("update-index", "--add", "--cacheinfo", "160000,"+commit+","+dir)
		w.RunGit("commit", "-qm", "Pin "+dir)
		w.RunGit("push", "-q")
		w.revision = w.RunGit("rev-parse", "HEAD")
	}
	// The first is a commit of a repository on the same host, and no longer its tip.
	elsewhere.Push(files{"c.yaml": configMap("near", "k: v1")})
	near := elsewhere.revision
	elsewhere.Push(files{"c.yaml": configMap("far", "k: v1")})
	w.RunGit("clone", "-q", "--bare", elsewhere.remote.Bare, "../near.git")
	pin("app/near", "../near.git", near)
	pin("app/far", elsewhere.remote.URL, elsewhere.revision)
	w.Start()
	w.WaitForEvent("SyncFailed", "app/far is a Git submodule", "set the source's submodules to true")

	w.source += ", submodules: true"
	w.Reload(oneSync)
	w.WaitForField("configmap/near", "data.k", "v1")
	w.WaitForField("configmap/far", "data.k", "v1")
	elsewhere.Push(files{"c.yaml": configMap("far", "k: v2")})
	pin("app/far", elsewhere.remote.URL, elsewhere.revision)
	w.WaitForField("configmap/far", "data.k", "v2")

	pin("app/far", elsewhere.remote.URL, strings.Repeat("1", 40))
	w.WaitForEvent("SyncFailed", "submodule app/far", "has the commit 1111")
	pin("app/far", elsewhere.remote.Bare, elsewhere.revision)
	w.WaitForEvent("SyncFailed", "submodule app/far", "not one of HTTP, HTTPS or SSH")
	if w.ExpectObjects("configmap/far"); leaked.Load() {
		t.Error("the other host was sent credentials")
	}
}
