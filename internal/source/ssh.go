package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/trueup-dev/trueup/internal/redact"
)

// sshSession speaks go-git's protocol over a connection of its own, since
// nothing can end go-git's while a silent server holds up the handshake.
type sshSession struct {
	conn    net.Conn
	command *ssh.Session
	in      io.WriteCloser
	out     io.Reader
	errors  io.Reader
}

func (l *authenticator) dialSSH(ctx context.Context, address *url.URL) (session, error) {
	host := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "22"))
	config, err := l.buildSSHConfig(cmp.Or(address.User.Username(), "git"), host)
	if err != nil {
		return nil, err
	}
	s := &sshSession{}
	if s.conn, err = proxy.Dial(ctx, "tcp", host); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	conn, channels, requests, err := ssh.NewClientConn(s.conn, host, config)
	switch {
	case err == nil:
	case errors.As(err, new(actionableError)):
		return nil, err
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, actionableError(fmt.Sprintf("the server refuses the key for the user %s; give it the public half of identity in %s", config.User, l.secret.Location))
	default:
		return nil, actionableError(fmt.Sprintf("%v; check the URL's port, and that known_hosts has a key of a type that the server offers", err))
	}
	if s.command, err = ssh.NewClient(conn, channels, requests).NewSession(); err != nil {
		return nil, err
	}
	// Asking for a pipe fails only once the command has started.
	s.in, _ = s.command.StdinPipe()
	s.out, _ = s.command.StdoutPipe()
	s.errors, _ = s.command.StderrPipe()
	path := address.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return s, s.command.Start("git-upload-pack '" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'")
}

func (l *authenticator) buildSSHConfig(user, host string) (*ssh.ClientConfig, error) {
	identity := l.keys["identity"]
	if l.public {
		return nil, actionableError("SSH needs a key, and the source's is only for its own host; use an HTTPS URL that needs none, or a source of its own")
	}
	if len(identity) == 0 {
		return nil, actionableError("SSH needs a key for this host; set the source's secret to one with the keys identity and known_hosts")
	}
	signer, err := ssh.ParsePrivateKey(identity)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(identity, []byte(l.getSecretValue("password"))); err != nil {
			return nil, l.secret.newKeyError("identity", "has a passphrase, and password is not it; put it there")
		}
	}
	if err != nil {
		return nil, l.secret.newKeyError("identity", "is not a private key; give the file that ssh-keygen made, not its .pub")
	}
	known, err := l.loadKnownHosts()
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		// Or the server might choose a type of key that known_hosts lacks.
		HostKeyAlgorithms: known.HostKeyAlgorithms(host),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			// The address would be a proxy's, and the name is what counts.
			switch err := known.HostKeyCallback()(host, &net.TCPAddr{}, key); {
			case err == nil:
				return nil
			case knownhosts.IsHostUnknown(err):
				return actionableError(fmt.Sprintf("the host's key is unknown; if %s is its fingerprint, add this line to known_hosts in %s: %s",
					ssh.FingerprintSHA256(key), l.secret.Location, knownhosts.Line([]string{host}, key)))
			}
			return actionableError(fmt.Sprintf("the host shows the key %s, which is not the one that known_hosts in %s allows; find out why before you replace that",
				ssh.FingerprintSHA256(key), l.secret.Location))
		},
	}, nil
}

// loadKnownHosts goes through a file, as the library reads nothing else. Host keys are public.
func (l *authenticator) loadKnownHosts() (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "trueup-known-hosts-")
	if err != nil {
		return nil, actionableError(fmt.Sprintf("%v; point TMPDIR at a writable directory", err))
	}
	defer os.Remove(file.Name())
	_, err = file.Write(l.keys["known_hosts"])
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, actionableError(fmt.Sprintf("%v; make room in TMPDIR", err))
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, l.secret.newKeyError("known_hosts", "has a line that is not a host and its key; give what ssh-keyscan prints")
	}
	return known, nil
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	const longest = 1000
	refs := packp.NewAdvRefs()
	switch err := refs.Decode(s.out); {
	case errors.Is(err, packp.ErrEmptyInput):
		said, _ := io.ReadAll(io.LimitReader(s.errors, longest))
		return nil, actionableError(fmt.Sprintf("the server says %q; check the repository's path, and that the key may read it", redact.SanitizeLine(string(said))))
	case errors.Is(err, packp.ErrEmptyAdvRefs), err == nil && refs.IsEmpty():
		return nil, transport.ErrEmptyRemoteRepository
	case err != nil:
		return nil, err
	}
	transport.FilterUnsupportedCapabilities(refs.Capabilities)
	return refs, nil
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	var text bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&text), request.UploadHaves.Encode(&text, false), pktline.NewEncoder(&text).EncodeString("done\n")); err != nil {
		return nil, err
	}
	if _, err := s.in.Write(text.Bytes()); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.out))
}

// Close says that nothing more is wanted, or the server would log an error.
func (s *sshSession) Close() error {
	_, _ = s.in.Write(pktline.FlushPkt)
	_ = s.command.Close()
	return s.conn.Close()
}
