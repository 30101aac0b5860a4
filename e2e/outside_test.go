package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// These tests are of what a render draws from outside the repository.

// Both keys were made for tests.
const (
	ageKey       = "AGE-SECRET-KEY-199M7R8M53MEHLTYJTMUDLN5X7XWV76A3A7TLJ9JWD74QKT05WAGQ6L9SR4"
	ageRecipient = "age1nlctv29lrscl5wp7c4757w7t688gttwet936yna7xx4k4dwfsq5quas2ea"
	otherAgeKey  = "AGE-SECRET-KEY-1TWVXT6JKCD7C3YKR3KFYEGKX603AZ8SA0F284U599TY68ESGKYES9M75HZ"

	sopsSync = "syncs: [{path: app, namespace: $NS, sops: {secret: age}}]\n"
)

// EncryptFiles has the real sops encrypt files.
func (w *testEnv) EncryptFiles(plain files, options ...string) files {
	w.t.Helper()
	dir, encrypted := w.t.TempDir(), files{}
	for name, content := range plain {
		writeFiles(w.t, dir, files{name: w.expand(content)})
		encrypted[name] = mustRun(w.t, "sops", append(append([]string{"encrypt", "--age", ageRecipient}, options...), filepath.Join(dir, name))...)
	}
	return encrypted
}

func (w *testEnv) parseObjects(text string) map[string]*unstructured.Unstructured {
	w.t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for document := range strings.SplitSeq(strings.TrimPrefix(text, "---\n"), "\n---\n") {
		u := &unstructured.Unstructured{}
		require(w.t, yaml.Unmarshal([]byte(document+"\n"), u))
		if asApplied(u); u.GetNamespace() == "" {
			u.SetNamespace(w.ns)
		}
		objects[u.GetKind()+"/"+u.GetNamespace()+"/"+u.GetName()] = u
	}
	return objects
}

// ExpectSameAsKustomize compares the render of the last commit with the real programs' build of app, in a copy of the clone.
func (w *testEnv) ExpectSameAsKustomize(count int, encrypted files) {
	w.t.Helper()
	dir := w.t.TempDir()
	require(w.t, os.CopyFS(dir, os.DirFS(w.remote.Work)))
	for name := range encrypted {
		_, err := run(w.t, []string{"SOPS_AGE_KEY=" + ageKey}, "sops", "decrypt", "--in-place", filepath.Join(dir, name))
		require(w.t, err)
	}
	built, err := run(w.t, w.env, "kustomize", "build", "--enable-helm", "--load-restrictor", "LoadRestrictionsNone", filepath.Join(dir, "app"))
	require(w.t, err)
	got := w.parseObjects(w.ExpectCommandOutput(0, "render --show-secrets --config "+w.buildRunArgs()[2]))
	if diff := cmp.Diff(w.parseObjects(built), got); diff != "" || len(got) != count {
		w.t.Errorf("there are %d objects, want %d; -kustomize +trueup:\n%s", len(got), count, diff)
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestEncryptedFilesGiveWhatSOPSGivesAndStayHidden(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, sopsSync)
	patch := func(container string) files {
		return w.EncryptFiles(files{"app/patch.yaml": deployment(container, "")}, "--encrypted-regex", "^(image|env|ports)$")
	}
	encrypted := merged(patch("image: CANARY-image"),
		w.EncryptFiles(files{"app/secret.yaml": documents(secret("a", "k: CANARY-a"), secret("b", "k: CANARY-b"))}, "--encrypted-regex", "^stringData$"),
		w.EncryptFiles(files{
			"app/whole.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "whole"}, "data": {"k": "CANARY-whole"}}`,
			"app/db.env":     "PASSWORD=CANARY-env\n", "app/tls.key": "CANARY\r\nbinary", "app/app.ini": "[db]\npassword = CANARY-ini\n", "app/conf.yaml": "token: CANARY-conf\n",
		}))
	w.WriteSecret("age", files{"old.agekey": otherAgeKey})
	w.Push(merged(web("1"), encrypted, files{"app/kustomization.yaml": `{namespace: $NS, resources: [web.yaml, secret.yaml, whole.json], patches: [{path: patch.yaml}],
  secretGenerator: [{name: made, envs: [db.env], files: [tls.key, app.ini, conf.yaml]}]}`}))
	w.Start()
	w.WaitForStatus("app", inventory.Failed, "decrypt app/secret.yaml", "no age key in the sync's sops.secret opens it")
	w.WriteSecret("age", files{"old.agekey": otherAgeKey, "new": "# created today\r\n" + ageKey + "\r\n"})
	w.ExpectAllSynced()
	w.ExpectField("secret/b", "data.k", encoded("CANARY-b"))
	w.ExpectSameAsKustomize(5, encrypted)

	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForEvent("DriftOverwritten", image)
	w.Save(patch("image: CANARY-next"))
	shown := w.ExpectCommandOutput(1, "diff --config "+w.buildRunArgs()[2]+" "+w.remote.Work, image) + w.ExpectCommandOutput(0, "render --config "+w.buildRunArgs()[2])
	w.Push(patch("image: web, ports: [{containerPort: 1, name: CANARY-invalid}]"))
	w.WaitForStatus("app", inventory.Failed, "Deployment.apps $NS/web")
	w.Push(files{"app/secret.yaml": strings.Replace(encrypted["app/secret.yaml"], `"a"`, `"c"`, 1) + "extra: x\n"})
	w.WaitForStatus("app", inventory.Failed, "app/secret.yaml", "changed since it was encrypted")
	w.ExpectObjects("secret/a")

	_, metrics := w.Fetch("/metrics")
	if shown += w.ReadLog() + metrics + strings.Join(w.ListEvents(), "\n") + w.RunKubectl("get", "configmaps", "-o", "yaml", "-l", "trueup.dev/state-of"); strings.Contains(shown, "CANARY") {
		t.Errorf("a decrypted value is shown:\n%s", shown)
	}
}

func chartFiles(dir, version string) files {
	return files{
		dir + "/Chart.yaml":  fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", filepath.Base(dir), version),
		dir + "/values.yaml": "{colour: red, size: 1, nested: {a: 1, b: 2}}",
		dir + "/templates/c.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {version: "{{ .Chart.Version }}", colour: {{ .Values.colour }}, all: {{ toJson .Values | quote }}, in: "{{ .Release.Namespace }}"}`,
	}
}

// packageChart has helm package versions of a chart, and returns the directory of the archives.
func (w *testEnv) packageChart(name string, versions ...string) string {
	w.t.Helper()
	dir := w.t.TempDir()
	for _, version := range versions {
		source := w.t.TempDir()
		writeFiles(w.t, source, chartFiles(name, version))
		mustRun(w.t, "helm", "package", filepath.Join(source, name), "--destination", dir)
	}
	return dir
}

// serveFiles counts the requests.
func (w *testEnv) serveFiles(dir string) (*httptest.Server, *atomic.Int64) {
	requests := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(rw, r, to, http.StatusFound)
			return
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(rw, r)
	}))
	w.t.Cleanup(server.Close)
	return server, requests
}

// serveRegistry runs the real one behind TLS, has the test environment trust it, and returns its address.
func (w *testEnv) serveRegistry() string {
	w.t.Helper()
	program, err := sandbox.FindProgram("docker-registry")
	require(w.t, err)
	dir := w.t.TempDir()
	certificate, key := w.GenerateCertificate("IP:127.0.0.1")
	writeFiles(w.t, dir, files{"tls.crt": certificate, "tls.key": key, "config.yaml": fmt.Sprintf(
		"{version: 0.1, storage: {filesystem: {rootdirectory: %[1]s/data}}, http: {addr: '127.0.0.1:0', tls: {certificate: %[1]s/tls.crt, key: %[1]s/tls.key}}}", dir)})
	registry, err := sandbox.Start(filepath.Join(dir, "log"), nil, program, "serve", filepath.Join(dir, "config.yaml"))
	require(w.t, err)
	w.t.Cleanup(func() { registry.Stop(syscall.SIGKILL) })
	w.env = append(w.env, "SSL_CERT_FILE="+filepath.Join(dir, "tls.crt"))
	var address string
	w.WaitUntil("the registry", func() (found bool) {
		_, address, _ = strings.Cut(w.readFile(registry.Log), "listening on ")
		address, _, found = strings.Cut(address, ",")
		return found
	})
	return address
}

func TestChartsGiveWhatKustomizeGives(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	dir := w.packageChart("served", "1.0.0", "1.2.0", "2.0.0-rc.1")
	mustRun(t, "helm", "repo", "index", dir)
	server, requests := w.serveFiles(dir)
	registry := w.serveRegistry()
	_, err := run(t, w.env, "helm", "push", filepath.Join(w.packageChart("pushed", "3.0.0"), "pushed-3.0.0.tgz"), "oci://"+registry+"/charts")
	require(t, err)
	index := w.readFile(filepath.Join(dir, "index.yaml"))
	writeFiles(t, dir, files{"index.yaml": strings.Replace(index, "entries:\n", "entries:\n  pushed: [{name: pushed, apiVersion: v2, version: 3.0.0, urls: ['oci://"+registry+"/charts/pushed:3.0.0']}]\n", 1)})
	kustomization := func(more string) files {
		return files{"app/kustomization.yaml": fmt.Sprintf(`{namespace: $NS, helmGlobals: null, labels: [{pairs: {by: kustomize}}], helmCharts: [
  {name: own, releaseName: own, namespace: $NS, valuesFile: ../values.yaml, additionalValuesFiles: &more [more.yaml], valuesInline: {nested: {b: 3}}},
  {name: served, releaseName: pinned, repo: %q, version: 1.0.0, valuesInline: {colour: blue}},
  {name: pushed, releaseName: pushed, repo: "oci://%s/charts", version: 3.0.0, additionalValuesFiles: *more}, %s]}`, server.URL, registry, more)}
	}
	w.Deploy(merged(chartFiles("app/charts/own", "0.1.0"), files{"values.yaml": "{colour: green, nested: {c: 4}}", "app/more.yaml": "size: 9"}, kustomization("")))
	w.ExpectField("configmap/pushed", "data.version", "3.0.0")

	before := requests.Load()
	w.Push(files{"app/more.yaml": "colour: grey"})
	w.ExpectField("configmap/own", "data.colour", "grey")
	w.Push(chartFiles("app/charts/own", "0.2.0"))
	w.ExpectField("configmap/own", "data.version", "0.2.0")
	w.ExpectWrites(w.Restart)
	if more := requests.Load() - before; more > 0 {
		t.Errorf("a pinned chart cost %d more requests", more)
	}
	w.Push(kustomization(fmt.Sprintf("{name: served, releaseName: newest, repo: %q}, {name: pushed, releaseName: indexed, repo: %[1]q}", server.URL)))
	w.ExpectField("configmap/newest", "data.version", "1.2.0")
	w.ExpectSameAsKustomize(5, nil)
}

func TestLongListOfChartsGivesWhatKustomizeGives(t *testing.T) {
	t.Parallel()
	const charts = 12
	list := "namespace: $NS\nnamePrefix: a-\nresources: [../other]\nhelmGlobals: {chartHome: ../charts}\nhelmCharts:\n"
	for i := range charts {
		list += fmt.Sprintf("- {name: own, releaseName: r%d, valuesInline: {size: %[1]d000000, nested: {a: null}}}\n", i)
	}
	other := func(release string) files {
		return files{"other/kustomization.yaml": "{namePrefix: b-, helmGlobals: {chartHome: ../charts}, helmCharts: [{name: own, releaseName: " + release + "}]}"}
	}
	w := newDeployedEnv(t, plain, oneSync, merged(chartFiles("charts/own", "0.1.0"), other("other"), files{"app/kustomization.yaml": list}))
	w.ExpectSameAsKustomize(charts+1, nil)

	// The prefix does not save it: kustomize goes by the name that it had.
	w.Push(other("r3"))
	w.WaitForStatus("app", inventory.Failed, "behavior must be merge or replace")
}

func TestChartCannotReachOutside(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(chartFiles("app/charts/own", "0.1.0"), files{"app/kustomization.yaml": "helmCharts: [{name: own, releaseName: own}]"}))
	outside := t.TempDir()
	writeFiles(t, outside, merged(chartFiles("own", "9.9.9"), files{"values.yaml": "colour: CANARY"}))
	for kustomization, says := range map[string]string{
		"helmCharts: [{name: own, valuesFile: " + outside + "/values.yaml}]":                                                                   "outside the repository",
		"helmCharts: [{name: own, additionalValuesFiles: [" + outside + "/values.yaml]}]":                                                      "outside the repository",
		"{helmGlobals: {chartHome: ../../..}, helmCharts: [{name: own}]}":                                                                      "outside the repository",
		"helmCharts: [{name: ../own}]":                                                                                                         "is a path",
		"helmCharts: [{name: far, repo: 'http://localhost:1', version: 1.0.0}]":                                                                "the host localhost is not allowed; add it to the source's allowedHosts",
		"helmCharts: [{name: own, releaseName: --post-renderer=touch}]":                                                                        "must not start with '-'",
		"generators: ['{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: g}, name: own, chartHome: " + outside + "}']": "only be named under helmCharts",
	} {
		w.Push(files{"app/kustomization.yaml": kustomization})
		w.WaitForStatus("app", inventory.Failed, says)
	}
	w.ExpectField("configmap/own", "data.version", "0.1.0")
	w.ExpectNoCanary()
}

func TestRemoteBasesAndFilesGiveWhatKustomizeGives(t *testing.T) {
	t.Parallel()
	w, other, dir := newTestEnv(t, plain, oneSync), newTestEnv(t, plain, ""), t.TempDir()
	base := func(value string) files {
		return files{"lib/base/kustomization.yaml": "{resources: [../shared], configMapGenerator: [{name: env, literals: [A=1]}]}",
			"lib/shared/kustomization.yaml": "resources: [c.yaml]", "lib/shared/c.yaml": configMap("remote", "k: "+value)}
	}
	other.PushTag("v1", base("one"))
	pinned := other.revision
	other.Push(base("two"))
	writeFiles(t, dir, files{"file.yaml": configMap("file", "k: one"), "patch.yaml": configMap("file", "patched: 'yes'")})
	server, _ := w.serveFiles(dir)
	overlay := func(prefix, ref string) files {
		return files{prefix + "/kustomization.yaml": fmt.Sprintf("{namePrefix: %s-, resources: ['%s//lib/base%s']}", prefix, other.remote.URL, ref)}
	}
	w.Deploy(merged(overlay("tag", "?ref=v1"), overlay("commit", "?ref="+pinned), overlay("head", ""), files{
		"app/kustomization.yaml": fmt.Sprintf("{namespace: $NS, resources: [../tag, ../commit, ../head, '%[1]s/file.yaml'], patches: [{path: '%[1]s/patch.yaml'}]}", server.URL),
	}))
	w.ExpectSameAsKustomize(7, nil)

	other.Push(base("three"))
	writeFiles(t, dir, files{"file.yaml": configMap("file", "k: two")})
	w.WaitForField("configmap/head-remote", "data.k", "three")
	w.WaitForField("configmap/file", "data.k", "two")
	w.ExpectField("configmap/tag-remote", "data.k", "one")

	other.remote.Close()
	w.Push(files{"tag/kustomization.yaml": strings.Replace(overlay("tag", "?ref=v1")["tag/kustomization.yaml"], "{", "{commonAnnotations: {a: b}, ", 1)})
	w.ExpectField("configmap/tag-remote", "metadata.annotations.a", "b")
	w.WaitForEvent("SyncFailed", "is kept as it was last fetched")
	w.ExpectAllSynced()
}

func TestRemotesComeOnlyFromAllowedHosts(t *testing.T) {
	t.Parallel()
	w, dir := newDeployedEnv(t, plain, oneSync, web("1")), t.TempDir()
	writeFiles(t, dir, files{"file.yaml": configMap("file", "k: v")})
	own, _ := w.serveFiles(dir)
	far, requests := w.serveFiles(dir)
	elsewhere := strings.Replace(far.URL, "127.0.0.1", "localhost", 1)
	for _, name := range []string{elsewhere + "/r.git//base", "ssh://git@localhost:1/r.git", elsewhere + "/file.yaml", own.URL + "/file.yaml?to=" + elsewhere + "/file.yaml"} {
		w.Push(files{"app/kustomization.yaml": "resources: [web.yaml, '" + name + "']"})
		w.WaitForStatus("app", inventory.Failed, "app/kustomization.yaml names", "the host localhost is not allowed; add it to the source's allowedHosts")
	}
	if requests.Load() > 0 {
		t.Error("a host that is not allowed was asked")
	}
	w.source = "allowedHosts: ['local*']"
	w.Reload(oneSync)
	w.WaitForField("configmap/file", "data.k", "v")
}

func TestSilentRemoteHoldsUpNoCommit(t *testing.T) {
	t.Parallel()
	w, hanging := newTestEnv(t, plain, oneSync), make(chan struct{})
	w.source = "timeout: 1h"
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/manifest":
			http.NotFound(rw, r)
		case requests.Add(1) == 1:
			fmt.Fprint(rw, configMap("file", "k: v"))
		default:
			close(hanging)
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() {
		w.agent.Stop(syscall.SIGKILL)
		server.Close()
	})
	w.Deploy(merged(web("1"), files{"app/kustomization.yaml": "resources: [web.yaml, '" + server.URL + "/manifest']"}))
	<-hanging
	w.Push(web("2"))
	w.ExpectField("deployment/web", image, "web:2")
	w.ExpectField("configmap/file", "data.k", "v")
	w.Stop()
}

func TestDecryptedValuesStayHiddenWhenTheyAreChangedAndNothingStaysEncrypted(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, sops: {secret: age}, substitute: {values: {A: a}, from: [{secret: tokens}]}}]")
	w.WriteSecret("age", files{"key": ageKey})
	w.Create(secret("age", "key: "+ageKey))
	w.Create(secret("tokens", `QUOTED: '"CANARY-quoted"', LINES: "CANARY\nline", UPPER: CANARY-UP`))
	data := func(plain files) files { return w.EncryptFiles(plain, "--encrypted-regex", "^(data|stringData)$") }
	file := w.EncryptFiles(files{"x.yaml": "k: CANARY-inner\n"})["x.yaml"]
	const copies = "replacements: [{source: {name: s, fieldPath: stringData.url, options: {delimiter: '@'}}, targets: [{select: {name: plain}, fieldPaths: [data.k]}]}]"
	for _, c := range []struct {
		files files
		code  int
		says  string
	}{
		{files{"app/a.yaml": configMap("c", "a: '${QUOTED}', b: '${LINES}', c: '${UPPER,,}', d: shown")}, 0, "d: shown"},
		{data(files{"app/a.yaml": configMap("c", "a: 'CANARY@${A}', b: 'CANARY$$'")}), 0, "b: '***'"},
		{data(files{"app/a.yaml": secret("s", "a: 'x${CANARY}'")}), 1, "a decrypted value has a ${...}"},
		{merged(data(files{"app/a.yaml": secret("s", "url: CANARY@host")}), files{"app/b.yaml": configMap("plain", "k: v"),
			"app/kustomization.yaml": "resources: [a.yaml, b.yaml]\n" + copies}), 0, "k: '***'"},
		{merged(data(files{"app/a.yaml": secret("s", "user: postgres")}), files{"app/b.yaml": configMap("postgres", "")}), 0, "name: postgres"},
		{files{"app/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  x.yaml: |\n    " + strings.ReplaceAll(file, "\n", "\n    ")}, 0, "ENC["},
		{merged(w.EncryptFiles(files{"app/x.env": "K=CANARY"}), files{"app/kustomization.yaml": "generators: [g.yaml]",
			"app/g.yaml": "{apiVersion: builtin, kind: SecretGenerator, metadata: {name: g}, envs: [x.env]}"}), 1, "app/x.env is encrypted"},
		{merged(chartFiles("app/charts/own", "1.0.0"), w.EncryptFiles(files{"app/charts/own/templates/s.yaml": secret("s", "k: CANARY")}, "--encrypted-regex", "^stringData$"),
			files{"app/kustomization.yaml": "helmCharts: [{name: own, releaseName: own}]"}), 1, "SOPS encrypted"},
	} {
		w.Save(merged(files{"app": gone}, c.files))
		if w.agent == nil {
			w.Push(nil)
			w.Start()
		}
		if out, code := w.RunTrueup("render", "-n", "$NS", w.remote.Work); code != c.code || !strings.Contains(out, c.says) || strings.Contains(strings.ToUpper(out), "CANARY") {
			t.Errorf("want %d and %q, and no secret; got %d:\n%s", c.code, c.says, code, out)
		}
	}
	w.Push(files{"app": gone, "app/a.yaml": manifest("v1", "Secret", "s", "", "data: {x.yaml: "+encoded(file)+"}")})
	w.ExpectField("secret/s", "data[\"x.yaml\"]", encoded("k: CANARY-inner\n"))
}

func TestVariables(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, `syncs: [{path: off, namespace: $NS}, {path: app, namespace: $NS,
  substitute: {values: {WINS: values}, from: [{configMap: facts}, {secret: $NS/tokens}, {configMap: none, optional: true}]}}]`)
	w.interval = "1h"
	w.Create(secret("tokens", "TAG: CANARY-tag"))
	w.Push(files{
		"off/c.yaml":   configMap("off", "k: '${WINS}'"),
		"app/web.yaml": deployment("image: 'web:${TAG}'", "replicas: '${COUNT}'"),
		"app/c.yaml": documents(configMap("c", "k: '${WINS} ${UNSET:=default} $${KEPT} $BARE'"),
			manifest("v1", "ConfigMap", "script", "annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}", "data: {k: '${UNSET}'}")),
	})
	w.Start()
	w.WaitForStatus("app", inventory.Failed, "ConfigMap $NS/facts, which holds the sync's variables, does not exist")
	w.Create(configMap("facts", "WINS: facts"))
	w.WaitForStatus("app", inventory.Failed, "app/web.yaml", "the variable COUNT is not set")
	w.Patch("someone", "configmap/facts", "data: {COUNT: '3'}")
	w.WaitForField("deployment/web", "spec.replicas", "3")
	w.ExpectAllSynced()
	w.ExpectField("deployment/web", image, "web:CANARY-tag")
	w.ExpectField("configmap/c", "data.k", "values default ${KEPT} $BARE")
	w.ExpectField("configmap/script", "data.k", "${UNSET}")
	w.ExpectField("configmap/off", "data.k", "${WINS}")
	w.ExpectCommandOutput(0, "diff")
	w.ExpectCommandOutput(0, "check --config "+w.buildRunArgs()[2])

	w.Patch("someone", "secret/tokens", "stringData: {TAG: CANARY-next}")
	w.WaitForField("deployment/web", image, "web:CANARY-next")
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForEvent("DriftOverwritten", image)
	w.Delete("configmap/facts")
	w.WaitForStatus("app", inventory.Failed, "does not exist")
	w.ExpectObjects("deployment/web")
	w.ExpectNoCanary()
}
