package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

func TestEachMistakeGivesOneLineWithCauseAndRemedy(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(web("1"))
	write := func(name, content string) string {
		require(t, os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o600))
		return filepath.Join(w.dir, name)
	}
	kubeconfig := func(name string, change func(*rest.Config)) string {
		config := rest.CopyConfig(w.cluster.Config)
		change(config)
		require(t, sandbox.WriteKubeconfig(filepath.Join(w.dir, name), config))
		return filepath.Join(w.dir, name)
	}
	website := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in</html>")) }))
	defer website.Close()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = silent
	untrusted.StartTLS()
	defer untrusted.Close()
	stopped := httptest.NewServer(http.NotFoundHandler())
	stopped.Close()

	for name, c := range map[string]struct {
		args []string
		says []string
	}{
		"no such repository": {[]string{"--repo", w.remote.URL + "x"}, []string{"deploy.gitx", "no such repository", "check the URL"}},
		"no server":          {[]string{"--repo", stopped.URL + "/a.git"}, []string{"connection refused", "check the URL"}},
		"a web page":         {[]string{"--repo", website.URL}, []string{"not that of a Git server", "use the URL that git clone takes"}},
		"unknown CA":         {[]string{"--repo", untrusted.URL}, []string{"unknown authority", "as ca.crt"}},
		"no URL":             {[]string{"--repo", "deploy.git"}, []string{"--repo", "expected a URL such as"}},
		"branch":             {[]string{"--branch", "mian"}, []string{"there is no branch", "mian", "set the branch to one of: main"}},
		"path":               {[]string{"--path", "ap"}, []string{"there is no directory ap", "correct the sync's path", "The repository has app"}},
		"glob":               {[]string{"--path", "x/*"}, []string{"no directory matches x/*", "correct the sync's path"}},
		"file as path":       {[]string{"--path", "app/web.yaml"}, []string{"is a file", "set the sync's path to a directory"}},
		"missing kubeconfig": {[]string{"--kubeconfig", filepath.Join(w.dir, "none")}, []string{"no such file", "pass --kubeconfig"}},
		"garbled kubeconfig": {[]string{"--kubeconfig", write("garbled", "a: [")}, []string{"garbled", "pass --kubeconfig"}},
		"context":            {[]string{"--context", "prod"}, []string{`"prod"`, "--context"}},
		"dead cluster": {
			[]string{"--kubeconfig", kubeconfig("dead", func(c *rest.Config) { c.Host = strings.Replace(stopped.URL, "http", "https", 1) })},
			[]string{"cannot reach the API server", "connection refused", "check that it is up"},
		},
		"bad token": {
			[]string{"--kubeconfig", kubeconfig("token", func(c *rest.Config) { c.BearerToken = "wrong" })},
			[]string{"refuses the credentials", "renew them"},
		},
		"configuration key": {
			[]string{"--config", write("typo.yaml", "sources:\n  - url: x\n    brnach: main\n")},
			[]string{"typo.yaml:3", "sources[0].brnach: unknown key", `the nearest valid one is "branch"`},
		},
	} {
		args := []string{"run", "--once", "--log-level", "warn", "--repo", w.remote.URL}
		if c.args[0] != "--path" {
			args = append(args, "--path", "app")
		}
		out, code := w.RunTrueup(append(args, c.args...)...)
		if code != 1 || strings.Count(out, "\n") != 1 || !w.containsAll(out, c.says) {
			t.Errorf("%s: want exit 1 and one line with %q, got %d and:\n%s", name, c.says, code, out)
		}
	}
}

func TestFlagsAloneAreEnough(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	w.Push(files{"c.yaml": manifest("v1", "ConfigMap", "c", "namespace: $NS", "")})
	secure := httptest.NewTLSServer(w.remote.Handler())
	defer secure.Close()
	ca := filepath.Join(w.dir, "ca.pem")
	require(t, os.WriteFile(ca, certificateOf(secure), 0o600))
	w.env = []string{"SSL_CERT_FILE=" + ca}

	out, code := w.RunTrueup("run", "--once", "--repo", secure.URL+"/deploy.git", "--path", ".", "--agent-namespace", "$NS-system")
	if code != 0 {
		t.Fatalf("exit %d:\n%s", code, out)
	}
	w.ExpectObjects("configmap/c", "configmap/$NS-system/$NS.inventory.root")
}
