package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

var silent = log.New(io.Discard, "", 0)

// proxy stands between the agent and the real API server, to race it or to fail.
type proxy struct {
	server    *httptest.Server
	intercept atomic.Pointer[sandbox.Interceptor]
}

// StartProxy makes the test environment's next agents go through a proxy.
func (w *testEnv) StartProxy() *proxy {
	w.t.Helper()
	target, err := url.Parse(w.cluster.Config.Host)
	require(w.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, silent
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.cluster.Config))
	require(w.t, err)

	p := &proxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(rw, r, forward)
		} else {
			forward.ServeHTTP(rw, r)
		}
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, forward.ErrorLog
	p.server.StartTLS()
	w.t.Cleanup(func() {
		p.server.Listener.Close()
		p.server.CloseClientConnections()
	})

	config := rest.CopyConfig(w.cluster.Config)
	config.Host, config.CAData = p.server.URL, certificateOf(p.server)
	w.kubeconfig = filepath.Join(w.dir, "proxy.kubeconfig")
	require(w.t, sandbox.WriteKubeconfig(w.kubeconfig, config))
	return p
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Intercept puts an interceptor in the way. nil takes it away.
func (p *proxy) Intercept(intercept sandbox.Interceptor) { p.intercept.Store(&intercept) }

func (w *testEnv) WipeCache() { require(w.t, os.RemoveAll(w.CacheDir())) }
