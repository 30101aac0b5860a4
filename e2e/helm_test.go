package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

const preserveImages = `rules: [{fields: ["spec.template.spec.containers[*].image"], onUpdate: preserve}]` + "\n"

func TestHelmInstallUpgradeUninstall(t *testing.T) {
	t.Parallel()
	for mode, scope := range map[string]string{"cluster": "", "namespaces": "namespaces: [$NS, $NS-b]\n"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, "")
			w.Create(namespace("$NS-b"))
			elsewhere := files{"app/other.yaml": manifest("v1", "ConfigMap", "other", "namespace: $NS-b", "data: {k: v}")}
			w.Push(merged(web("1"), elsewhere))
			expectText(t, w.InstallRelease(oneSync+scope), "The agent trueup-"+w.ns+" deploys")
			w.RunPod()
			w.WaitForSettled()
			w.Push(web("2"))
			w.WaitForField("deployment/web", image, "web:2")

			w.RunKubectl("scale", "deploy/web", "--replicas=5")
			w.WaitForEvent("DriftOverwritten", "spec.replicas")
			w.Patch("kubectl-edit", "configmap/$NS-b/other", "data: {k: edited}")
			w.WaitForEvent("DriftOverwritten", "ConfigMap/other")

			generation := w.GetField("deployment/trueup", "metadata.generation")
			w.InstallRelease(oneSync + scope + preserveImages)
			w.ExpectField("deployment/trueup", "metadata.generation", generation)
			w.WaitForReload(w.RefreshVolumes)
			w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
			w.WaitForEvent("DriftPreserved", "web:hot", "rule 1")

			uid := w.GetUID("deployment/web")
			w.Stop()
			w.RunHelm("uninstall", "trueup")
			w.WaitForDeletion("deployment/trueup")
			w.InstallRelease(oneSync + scope + preserveImages)
			w.ExpectWrites(func() {
				w.RunPod()
				w.WaitForSettled()
			})
			w.ExpectField("deployment/web", "metadata.uid", uid)
			w.WaitForMetric(1, "trueup_drift_fields", "object_name=web")

			// Losing the inventory sets off the widest search that the agent makes.
			w.Stop()
			w.Delete("configmap/" + w.name + ".inventory.app")
			w.Push(removed(elsewhere))
			w.RunPod()
			w.WaitForStatus("app", inventory.Held, "ConfigMap $NS-b/other")
			w.Approve("app")
			w.WaitForDeletion("configmap/$NS-b/other")

			w.Stop()
			w.expectRequestsWithinRBAC(scope != "")
		})
	}
}

func (w *testEnv) expectRequestsWithinRBAC(limited bool) {
	w.t.Helper()
	requests, err := w.cluster.Audit.ListRequests(w.name)
	require(w.t, err)
	for _, r := range requests {
		if r.User.Username != w.expand("system:serviceaccount:$NS:trueup") || r.ResponseStatus.Code == http.StatusForbidden ||
			limited && r.ObjectRef.Resource != "" && !strings.HasPrefix(r.ObjectRef.Namespace, w.ns) {
			w.t.Errorf("%s made %s %s, and got %d", r.User.Username, r.Verb, r.RequestURI, r.ResponseStatus.Code)
		}
	}
}

func TestLimitedAgentRefusesWhatIsOutOfReach(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	w.InstallCRDs(gadgetCRD)
	outside := files{"app/outside.yaml": documents(namespace("$NS-x"), manifest("v1", "ConfigMap", "c", "namespace: default", ""))}
	w.Push(merged(web("1"), outside, files{"app/g.yaml": gadget("g", "size: 1")}))
	w.InstallRelease(oneSync + "namespaces: [$NS]")
	w.RunPod()
	w.WaitForEvent("SyncFailed", "Namespace $NS-x", "limited to its namespaces ($NS), and this kind is cluster-wide")
	w.WaitForEvent("SyncFailed", "ConfigMap default/c", "add default to namespaces")
	w.WaitForField("gadget/g", "spec.size", "1")

	// It cannot list CRDs to make sure that a kind is gone.
	w.Stop()
	w.RunKubectl("delete", "crd", "gadgets.$NS.example.com")
	w.Push(merged(removed(outside), files{"app/g.yaml": gone}))
	w.RunPod()
	w.WaitForMetric(1, "trueup_managed_objects")
	w.ExpectAllSynced()
	w.expectRequestsWithinRBAC(true)
}

func TestTwoSettingsAreAWholeInstall(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	w.RunKubectl("label", "namespace", "$NS", "pod-security.kubernetes.io/enforce=restricted")
	w.Push(files{"app/c.yaml": manifest("v1", "ConfigMap", "c", "namespace: $NS", "data: {k: v}")})
	w.RunHelm("install", "trueup", chart, "--set", "sources[0].url="+w.remote.URL, "--set", "syncs[0].path=app")
	w.RunPod()
	w.WaitForField("configmap/c", "data.k", "v")

	pod := func(spec string) error {
		_, err := w.cluster.RunKubectl(t.Context(), manifest("v1", "Pod", "p", "", "spec: "+spec), "create", "-n", w.ns, "--dry-run=server", "-f", "-")
		return err
	}
	spec := w.GetField("deployment/trueup", "spec.template.spec")
	require(t, pod(spec))
	if err := pod(strings.Replace(spec, `"allowPrivilegeEscalation":false,`, "", 1)); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("the restricted level is not in force: %v", err)
	}
}

func TestReleasesLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	a, b := newTestEnv(t, plain, ""), newTestEnv(t, plain, "")
	shared := "syncs: [{path: app, namespace: " + a.ns + "}]"
	for name, w := range map[string]*testEnv{"a": a, "b": b} {
		w.Push(files{"app/c.yaml": configMap(name, "k: v"), "app/keep.yaml": configMap(name+"-keep", "k: v")})
		w.InstallRelease(shared)
		w.RunPod()
		w.WaitForSettled()
	}
	a.ExpectWrites(func() {
		b.Push(files{"app/c.yaml": configMap("a", "k: theirs")})
		b.WaitForStatus("app", inventory.Failed, `the agent "`+a.name+`" manages it`)
		b.Push(files{"app/c.yaml": gone})
		b.ExpectAllSynced()
	})
	a.WaitForDeletion("configmap/b")
	a.ExpectField("configmap/a", "data.k", "v")

	_, err := b.tryHelm("install", "twin", chart, "--values", filepath.Join(b.dir, "values.yaml"), "--set", "name="+a.name)
	if err == nil || !strings.Contains(err.Error(), "trueup:"+a.name) {
		t.Errorf("a second release took the name %s: %v", a.name, err)
	}
}

func TestCredentialsComeFromASecretAndRotate(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	var password atomic.Value
	password.Store("CANARY1")
	w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if user, given, _ := r.BasicAuth(); user != "deploy" || given != password.Load() {
			http.Error(rw, "wrong: "+given, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.Push(web("1"))
	w.source = "secret: git-auth"
	w.InstallRelease(oneSync)
	w.RunPod()
	w.WaitForEvent("SyncFailed", "there is no password in /etc/trueup/secrets/git-auth")

	w.Create(secret("git-auth", `username: deploy, password: "CANARY1\n"`))
	w.RefreshVolumes()
	w.WaitForField("deployment/web", image, "web:1")

	password.Store("CANARY2")
	w.WaitForEvent("SyncFailed", "refuses access")
	w.Patch("kubectl", "secret/git-auth", "stringData: {password: CANARY2}")
	w.RefreshVolumes()
	w.Push(web("2"))
	w.WaitForField("deployment/web", image, "web:2")
	if shown := w.ReadLog() + strings.Join(w.ListEvents(), "\n") + w.RunHelm("get", "all", "trueup"); strings.Contains(shown, "CANARY") {
		t.Errorf("a password is shown:\n%s", shown)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	const good = "sources[0].url=https://git.example.com/a.git,syncs[0].path=a,"
	for values, want := range map[string]string{
		"replicas=1":                                                           "say what to deploy",
		good + "replicaCount=2":                                                "replicaCount",
		good + "syncs[0].prnue=false":                                          "prnue",
		good + "syncs[1].name=a":                                               "missing property 'path'",
		good + "rules[0].onUpdate=keep":                                        "must be one of",
		good + "sources[0].interval=15":                                        "/sources/0/interval",
		good + "namespaces[0]=":                                                "/namespaces/0",
		good + "sources[0].secret=ghp_Token":                                   "/sources/0/secret",
		good + "sources[1].url=https://git.example.com/b":                      "sources[0] has no name",
		good + "serviceMonitor.interval=3m":                                    "/serviceMonitor/interval",
		good + "prometheusRule.overwrittenSeconds=0":                           "/prometheusRule/overwrittenSeconds",
		good + "image.digest=abc":                                              "/image/digest",
		good + "webhook.ingress.enabled=true":                                  "needs webhook.secret",
		good + "sources[0].url=https://u:CANARY@git.example.com/a":             "name it in sources[0].secret",
		good + "prometheusRule.enabled=true,prometheusRule.alerts.Nope.for=1m": "there is no alert Nope",
	} {
		_, err := run(t, nil, "helm", "template", chart, "--set", values)
		if err == nil {
			t.Errorf("%s is accepted", values)
		} else if _, said, _ := strings.Cut(err.Error(), "exit status"); !strings.Contains(said, want) || strings.Contains(said, "CANARY") {
			t.Errorf("%s gives %s, want %s", values, said, want)
		}
	}
}

const everyOption = oneSync + `
replicas: 2
image: {repository: example/trueup, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: pull}]
nodeSelector: {disk: ssd}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: system-cluster-critical
podLabels: {team: "1", app.kubernetes.io/name: other}
podAnnotations: {example.com/a: "true"}
env: [{name: NO_PROXY, value: "*"}]
volumes: [{name: ca, configMap: {name: ca}}]
volumeMounts: [{name: ca, mountPath: /ca}]
serviceAccount: {name: puller, annotations: {example.com/role: a}}
webhook: {secret: hook, ingress: {enabled: true, className: nginx, host: hook.example.com, tlsSecret: tls}}
dashboard: {enabled: true}
podDisruptionBudget: {enabled: true, maxUnavailable: 50%}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}], webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}
`

func TestServerAcceptsEveryOption(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	w.InstallRelease(everyOption)
	w.RunKubectlWithInput(w.RunHelm("get", "manifest", "trueup"), "apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-")
	w.ExpectField("deployment/trueup", "spec.template.spec.containers[name=trueup].image", "example/trueup@sha256:"+strings.Repeat("0", 64))
	expectText(t, w.GetField("deployment/trueup", "spec.template.spec"),
		`"disk":"ssd"`, `"operator":"Exists"`, "podAntiAffinity", "maxSkew", "system-cluster-critical", `"name":"pull"`, "NO_PROXY", `"mountPath":"/ca"`, `"serviceAccountName":"puller"`)
	expectText(t, w.RunKubectl("get", "ingress,networkpolicy,poddisruptionbudget,service,configmap", "-o", "name"),
		"ingress.networking.k8s.io/trueup-webhook", "networkpolicy", "poddisruptionbudget", "service/trueup-webhook", "configmap/trueup-dashboard")
}

func TestMonitoringObjectsFitTheOperatorsCRDs(t *testing.T) {
	t.Parallel()
	var crds []string
	for name, content := range corpus(t, "kube-prometheus") {
		if strings.Contains(name, "0servicemonitorCustom") || strings.Contains(name, "0prometheusruleCustom") {
			crds = append(crds, content)
		}
	}
	w := newTestEnv(t, plain, "")
	w.InstallCRDs(documents(crds...))
	w.InstallRelease(oneSync + "serviceMonitor: {enabled: true}\nprometheusRule: {enabled: true, alerts: {TrueupDriftFight: {enabled: false}}}")
	w.RunKubectlWithInput(w.RunHelm("get", "manifest", "trueup"), "apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-")
	rules := w.RunKubectl("get", "prometheusrule/trueup", "-o", "yaml")
	if expectText(t, rules, `job="`+w.name+`"`); strings.Contains(rules, "TrueupDriftFight") {
		t.Error("an alert that was turned off is there")
	}
	label := w.RunKubectl("get", "servicemonitor/trueup", "-o", "jsonpath={.spec.jobLabel}")
	w.ExpectField("service/trueup-metrics", `metadata.labels["`+label+`"]`, w.name)
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	t.Parallel()
	_, err := sandbox.FindProgram("helm")
	require(t, err)
	mustRun(t, "go", "run", "./hack/generate", "-check")
}

func TestKustomizeOverlayEqualsTheChart(t *testing.T) {
	t.Parallel()
	const overlay = "config/overlays/example"
	file, err := os.ReadFile(filepath.Join("..", overlay, "trueup.yaml"))
	require(t, err)
	values := filepath.Join(t.TempDir(), "values.yaml")
	require(t, os.WriteFile(values, []byte(strings.Replace(string(file), "secretsDir:", "#", 1)), 0o600))

	parse := func(text string) map[string]map[string]any {
		objects := map[string]map[string]any{}
		for document := range strings.SplitSeq(text, "\n---\n") {
			var u unstructured.Unstructured
			require(t, yaml.Unmarshal([]byte(document), &u.Object))
			if text, found, _ := unstructured.NestedString(u.Object, "data", "trueup.yaml"); found {
				// The chart spells out three defaults.
				config := map[string]any{"name": "trueup", "logLevel": "info", "logFormat": "text"}
				require(t, yaml.Unmarshal([]byte(text), &config))
				u.Object["data"] = config
				u.SetLabels(nil)
			}
			objects[u.GetKind()+"/"+u.GetName()] = u.Object
		}
		delete(objects, "Namespace/trueup-system")
		return objects
	}
	fromChart := parse(mustRun(t, "helm", "template", "trueup", chart, "--namespace", "trueup-system", "--values", values))
	options := cmp.Options{
		cmp.FilterPath(func(p cmp.Path) bool { return strings.Contains(p.Last().String(), "app.kubernetes.io/managed-by") }, cmp.Ignore()),
		cmp.FilterPath(func(p cmp.Path) bool {
			return strings.Contains(p.Index(-2).String(), "olume") && p.Last().Type().Kind().String() == "slice"
		},
			cmp.Transformer("byName", func(items []any) (sorted []string) {
				for _, item := range items {
					text, _ := yaml.Marshal(item)
					sorted = append(sorted, string(text))
				}
				return slices.Sorted(slices.Values(sorted))
			})),
	}
	if diff := cmp.Diff(fromChart, parse(kustomizeBuild(t, overlay)), options); diff != "" || len(fromChart) < 8 {
		t.Errorf("the overlay (+) differs from the chart's %d objects (-):\n%s", len(fromChart), diff)
	}
}
