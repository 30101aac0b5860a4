package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// WriteSecret replaces the named secret beside the test environment's configuration file.
func (w *testEnv) WriteSecret(name string, keys files) {
	w.t.Helper()
	version := w.t.TempDir()
	writeFiles(w.t, version, keys)
	link := filepath.Join(w.dir, name)
	require(w.t, os.Symlink(version, link+".new"))
	require(w.t, os.Rename(link+".new", link))
}

// RunGit runs git in the test environment's clone.
func (w *testEnv) RunGit(args ...string) string {
	w.t.Helper()
	out, err := w.remote.RunGit(args...)
	require(w.t, err)
	return out
}

func (w *testEnv) readFile(file string) string {
	w.t.Helper()
	content, err := os.ReadFile(file)
	require(w.t, err)
	return string(content)
}

// GenerateSSHKey has ssh-keygen make a key, and returns its file.
func (w *testEnv) GenerateSSHKey(sort, passphrase string) string {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "key")
	mustRun(w.t, "ssh-keygen", "-q", "-t", sort, "-N", passphrase, "-C", "", "-f", file)
	return file
}

// GenerateCertificate has openssl make a self-signed one, and returns it and its key.
func (w *testEnv) GenerateCertificate(names string) (certificate, key string) {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "tls")
	mustRun(w.t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName="+names, "-out", file+".crt", "-keyout", file+".key")
	return w.readFile(file + ".crt"), w.readFile(file + ".key")
}

// ServeTLS puts the remote behind TLS as 127.0.0.1 and git.invalid, and returns
// its address and its CA. With a clientCA it requires a client's certificate.
func (w *testEnv) ServeTLS(clientCA string) (address, ca string) {
	w.t.Helper()
	ca, key := w.GenerateCertificate("IP:127.0.0.1,DNS:git.invalid")
	pair, err := tls.X509KeyPair([]byte(ca), []byte(key))
	require(w.t, err)
	server := httptest.NewUnstartedServer(w.remote.Handler())
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: x509.NewCertPool()}, silent
	if server.TLS.ClientCAs.AppendCertsFromPEM([]byte(clientCA)) {
		server.TLS.ClientAuth = tls.RequireAndVerifyClientCert
	}
	server.StartTLS()
	w.t.Cleanup(server.Close)
	return server.Listener.Addr().String(), ca
}

// listen serves each connection to a loopback address, until the test ends.
func (w *testEnv) listen(serve func(*net.TCPConn)) string {
	w.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require(w.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			running.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	w.t.Cleanup(func() {
		w.agent.Stop(syscall.SIGKILL)
		listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

// StartTunnel is an HTTP proxy that leads every CONNECT to one address.
func (w *testEnv) StartTunnel(address string) string {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		far, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		if near, _, err := http.NewResponseController(rw).Hijack(); err == nil {
			defer near.Close()
			fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.Copy(far, near)
		}
	}))
	w.t.Cleanup(server.Close)
	return server.URL
}

// sshd is the real one, with two host keys.
type sshd struct {
	address, user string
	// hostKeys are the public ones, by type.
	hostKeys map[string]string
	// authorized is the file of the keys that may log in.
	authorized string
}

// ServeSSH runs sshd for each connection, as inetd would, and points the test environment's source at it.
func (w *testEnv) ServeSSH() sshd {
	w.t.Helper()
	program, err := sandbox.FindProgram("sshd")
	require(w.t, err)
	me, err := user.Current()
	require(w.t, err)
	if os.Geteuid() == 0 {
		// sshd requires this when it is root.
		require(w.t, os.MkdirAll("/run/sshd", 0o755))
	}
	s := sshd{user: me.Username, hostKeys: map[string]string{}, authorized: filepath.Join(w.t.TempDir(), "authorized")}
	args := []string{"-i", "-f", os.DevNull, "-E", s.authorized + ".log", "-o", "StrictModes=no", "-o", "AuthorizedKeysFile=" + s.authorized, "-o", "PasswordAuthentication=no"}
	for _, sort := range []string{"ed25519", "ecdsa"} {
		key := w.GenerateSSHKey(sort, "")
		args, s.hostKeys[sort] = append(args, "-h", key), strings.TrimSpace(w.readFile(key+".pub"))
	}
	s.address = w.listen(func(conn *net.TCPConn) {
		if socket, err := conn.File(); err == nil {
			defer socket.Close()
			command := exec.CommandContext(w.t.Context(), program, args...)
			command.Stdin, command.Stdout = socket, socket
			_ = command.Run()
		}
	})
	w.url = fmt.Sprintf("ssh://%s@%s%s", s.user, s.address, w.remote.Bare)
	return s
}

func (s sshd) knownHost(sort string) string {
	return "[" + strings.Replace(s.address, ":", "]:", 1) + " " + s.hostKeys[sort] + "\n"
}

// UseSSH has the test environment's source log in to a real sshd.
func (w *testEnv) UseSSH() {
	w.t.Helper()
	s, key := w.ServeSSH(), w.GenerateSSHKey("ed25519", "")
	writeFiles(w.t, "/", files{s.authorized: w.readFile(key + ".pub")})
	w.WriteSecret("ssh", files{"identity": w.readFile(key), "known_hosts": s.knownHost("ed25519")})
	w.source += " secret: ssh"
}

// ExpectNoCanary fails if a made-up secret has been shown anywhere.
func (w *testEnv) ExpectNoCanary() {
	w.t.Helper()
	if shown := w.ReadLog() + strings.Join(w.ListEvents(), "\n") + w.RunKubectl("get", "configmaps", "-o", "yaml"); strings.Contains(shown, "CANARY") {
		w.t.Errorf("a secret is shown:\n%s", shown)
	}
}
