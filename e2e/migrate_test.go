package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

const observing = "syncs: [{path: app, namespace: $NS, mode: observe}]\n"

func TestObserveReportsAndWritesNothing(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, observing)
	tuned := deployment("image: 'web:1', resources: {limits: {cpu: 0.5}}", "replicas: 2")
	w.RunKubectlWithInput(documents(tuned, configMap("c", "k: v"), configMap("old", "")), "apply", "-f", "-")
	w.ExpectWrites(func() {
		w.Push(files{"app/web.yaml": tuned, "app/c.yaml": configMap("c", "k: v"), "app/old.yaml": configMap("old", "")})
		w.Start()
		w.WaitForStatus("app", inventory.Observing)
		w.ExpectNoDrift()

		w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
		w.WaitForEvent("DriftDetected Deployment/web", image, "kubectl-set set web:hot, where Git has web:1", "the action would be fail")
		w.WaitForMetric(1, "trueup_drift_fields", "action=detect", "object_name=web", "by=hand")
		w.ExpectCommandOutput(0, "status", "Observing", "Detected", image)
		w.Restart()
		w.RunKubectl("set", "image", "deploy/web", "app=web:1")
		w.WaitForEvent("DriftResolved", image)

		// The other tool is slower to apply a push than Trueup is to see it.
		w.Push(files{"app/new.yaml": configMap("new", ""), "app/c.yaml": configMap("c", "k: w"), "app/old.yaml": gone})
		w.WaitForEvent("DriftDetected", "ConfigMap $NS/new: it does not exist")
		w.WaitForEvent("DriftDetected ConfigMap/c", "data.k")
		w.RunKubectlWithInput(documents(configMap("new", ""), configMap("c", "k: w")), "apply", "-f", "-")
		w.WaitForMetric(-1, "trueup_drift_fields")
		w.Delete("configmap/c")
		w.WaitForMetric(1, "trueup_drift_fields", "type=deleted", "object_name=c")
		w.ExpectEventCount(4, "DriftDetected")
	})
	w.ExpectCommandOutput(1, "diff", "as it only observes", "~ adopt Deployment.apps $NS/web", "+ create ConfigMap $NS/c")

	template := w.GetField("deployment/web", "spec.template")
	w.Reload(oneSync)
	w.WaitForStatus("app", inventory.Synced)
	w.WaitForEvent("Adopted Deployment/web")
	w.ExpectField("configmap/c", "data.k", "w")
	w.ExpectObjects("configmap/old")
	w.WaitForMetric(-1, "trueup_drift_fields")
	w.ExpectField("deployment/web", "spec.template", template)
	w.ExpectEventCount(0, "PruneHeld")

	w.Reload(observing)
	w.WaitForStatus("app", inventory.Observing)
	w.ExpectWrites(func() {
		w.Push(files{"app/c.yaml": configMap("c", "k: x"), "app/new.yaml": gone})
		w.WaitForEvent("DriftDetected ConfigMap/c", "Git has changed the object")
		w.WaitForStatus("app", inventory.Observing, "ConfigMap $NS/c", "ConfigMap $NS/new")
		w.RunKubectlWithInput(configMap("c", "k: x"), "apply", "-f", "-")
		w.WaitForMetric(-1, "trueup_drift_fields")
	})
	w.Push(files{"app/broken.yaml": "{"})
	w.ExpectCommandOutput(0, "sync --wait", "the syncs only observe")
}

func TestObserverKeepsNothingFromASyncThatApplies(t *testing.T) {
	t.Parallel()
	shared := configMap("shared", "k: v")
	w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, mode: observe}, {path: 'moved/*', namespace: $NS}]")
	w.Push(files{"app/c.yaml": documents(shared, gadget("g", ""), manifest("v1", "ConfigMap", "c", "namespace: $NS-none", ""))})
	w.Start()
	w.WaitForStatus("app", inventory.Observing)
	w.WaitForMetric(3, "trueup_drift_fields", "type=deleted")
	w.Push(files{"moved/a/c.yaml": shared})
	w.WaitForField("configmap/shared", "data.k", "v")
	w.WaitForMetric(2, "trueup_drift_fields", "type=deleted")
}

func TestTakingOverFromEachTool(t *testing.T) {
	t.Parallel()
	const container = "image: 'web:1', resources: {limits: {cpu: 0.5}}, ports: [{containerPort: 80}]"
	service := manifest("v1", "Service", "web", "", "spec: {selector: {app: web}, ports: [{port: 80}]}")
	objects := func(env, data string) string {
		return documents(deployment(container+env, "replicas: 3"), service, configMap("c", data), secret("s", "k: v"))
	}
	first := objects(", env: [{name: OLD, value: x}]", "k: v, old: x")
	marked := func(marks string) string { return strings.ReplaceAll(first, `", }`, `", `+marks+"}") }
	apply := func(manifests string, args ...string) func(*testEnv) {
		return func(w *testEnv) { w.RunKubectlWithInput(manifests, append([]string{"apply", "-f", "-"}, args...)...) }
	}
	helm := func(args ...string) func(*testEnv) {
		return func(w *testEnv) {
			dir := filepath.Join(w.dir, "chart")
			writeFiles(w.t, dir, files{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/all.yaml": first})
			w.RunHelm(append([]string{"upgrade", "--install", "web", dir}, args...)...)
		}
	}
	flux := marked("labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux-system}")
	argo := marked("labels: {app.kubernetes.io/instance: web}, annotations: {argocd.argoproj.io/tracking-id: 'web:apps/Deployment:shop/web'}")
	for tool, test := range map[string]struct{ install, back func(*testEnv) }{
		"kubectl":             {apply(first), apply(first)},
		"kubectl server-side": {apply(first, "--server-side"), apply(first, "--server-side", "--force-conflicts")},
		"Helm":                {helm(), helm("--take-ownership", "--force-conflicts")},
		"Helm client-side":    {helm("--server-side=false"), helm("--take-ownership", "--server-side=false")},
		"Flux":                {apply(flux, "--server-side", "--field-manager=kustomize-controller"), apply(flux, "--server-side", "--field-manager=kustomize-controller", "--force-conflicts")},
		"Argo CD":             {apply(argo, "--field-manager=argocd-controller"), apply(argo, "--field-manager=argocd-controller")},
		"Argo CD server-side": {apply(argo, "--server-side", "--field-manager=argocd-controller"), apply(argo, "--server-side", "--field-manager=argocd-controller", "--force-conflicts")},
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, controlled, observing)
			test.install(w)
			w.WaitForField("deployment/web", "status.replicas", "3")
			identity := func() string {
				return w.RunKubectl("get", "deploy/web", "svc/web", "cm/c", "secret/s", "-o", "jsonpath={.items[*].metadata.uid} {.items[0].spec.replicas} {.items[1].spec.clusterIP}")
			}
			before, template := identity(), w.GetField("deployment/web", "spec.template")
			w.Push(files{"app/all.yaml": first})
			w.Start()
			w.WaitForStatus("app", inventory.Observing)
			w.ExpectCommandOutput(1, "diff", "For "+w.revision[:7]+": 4 to adopt.")

			w.RunKubectl("delete", "secret", "-l", "owner=helm,name=web")
			w.Reload(oneSync)
			w.ExpectEventCount(4, "Adopted")
			w.ExpectAllSynced()
			w.ExpectField("deployment/web", "spec.template", template)
			w.WaitForField("deployment/web", "status.observedGeneration", w.GetField("deployment/web", "metadata.generation"))
			if sets := len(w.List("replicaset", "")); sets != 1 || identity() != before {
				t.Errorf("there are %d ReplicaSets, and %s became %s", sets, before, identity())
			}

			w.Push(files{"app/all.yaml": objects("", "k: v")})
			w.ExpectField("deployment/web", app+".env", absent)
			w.ExpectField("configmap/c", "data.old", absent)
			w.ExpectNoDrift()

			w.Stop()
			test.back(w)
			if w.ExpectField("configmap/c", "data.old", "x"); identity() != before {
				t.Errorf("on the way back, %s became %s", before, identity())
			}
		})
	}
}
