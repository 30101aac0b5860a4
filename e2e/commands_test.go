package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

func TestStatusPutsTroubleFirstAndSaysIfTheAgentIsDown(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: '*', namespace: $NS}]", files{
		"a-fine/c.yaml": configMap("fine", ""), "b-drifted/c.yaml": configMap("drifted", ""), "c-held/c.yaml": documents(configMap("held", ""), claim("data", "")),
		"d-broken/c.yaml": configMap("broken", ""),
	})
	w.Patch("kubectl-edit", "configmap/drifted", "data: {extra: x}")
	w.Push(files{"c-held/c.yaml": configMap("held", "")})
	w.Push(files{"d-broken/c.yaml": "{"})
	w.WaitForEvent("DriftPreserved")

	out := w.ExpectCommandOutput(0, "status", "is running", "d-broken/c.yaml", "PersistentVolumeClaim $NS/data", "trueup approve c-held", "data.extra, added by kubectl-edit")
	rows := regexp.MustCompile(`(?m)^(\S+) +(\w+) +Healthy +(\w{7}) `).FindAllStringSubmatch(out, -1)
	var got []string
	for _, row := range rows {
		got = append(got, fmt.Sprint(row[1], " ", row[2], " ", row[3] == w.revision[:7]))
	}
	if want := "d-broken Failed false, c-held Held true, b-drifted Synced true, a-fine Synced true"; strings.Join(got, ", ") != want {
		t.Errorf("the rows are %q, want %s:\n%s", got, want, out)
	}
	w.ExpectCommandOutput(1, "status nonsense", "use one of: a-fine")
	w.ExpectCommandOutput(0, "__complete suspend a", "a-fine")

	w.remote.Intercept(gitDown)
	w.WaitUntil("the source's error", func() bool { return strings.Contains(w.ExpectCommandOutput(0, "status"), "and fails: fetch") })
	w.Stop()
	var status struct {
		Running *bool
		Syncs   []struct{ Name string }
	}
	require(t, json.Unmarshal([]byte(w.ExpectCommandOutput(0, "status a-fine -o json")), &status))
	if status.Running == nil || *status.Running || len(status.Syncs) != 1 {
		t.Errorf("got %+v", status)
	}
	w.ExpectCommandOutput(0, "status", "is not running")

	// With no name given, it finds the one agent of a namespace.
	w.env = []string{"TRUEUP_NAME=", "TRUEUP_NAMESPACE="}
	w.ExpectCommandOutput(0, "status -n $NS", "The agent $NS in $NS")
	w.ExpectCommandOutput(0, "reclaim cm/drifted -n $NS --dry-run", "data.extra")
}

func TestSuspendStopsWritesButNotReports(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), numbered("app", "c", 2)))
	w.ExpectCommandOutput(0, "suspend app --reason incident-42", "The sync app is suspended: incident-42")
	w.WaitForEvent("Suspended", "incident-42")
	w.ExpectWrites(func() {
		w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
		w.WaitForEvent("DriftDetected", "kubectl-set changed web:1 to web:hot", "the action would be overwrite")
		w.Delete("configmap/c-0")
		w.WaitForEvent("DriftDetected", "ConfigMap $NS/c-0: it does not exist")
		w.Push(files{"app/c-1.yaml": gone, "app/new.yaml": configMap("new", "")})
		w.Restart()
		w.WaitForStatus("app", inventory.Suspended, "ConfigMap $NS/c-0", "ConfigMap $NS/new")
	})
	w.WaitForMetric(1, "trueup_suspended", "sync=app")
	w.WaitForMetric(1, "trueup_drift_fields", "action=detect", "type=deleted")
	w.ExpectEventCount(2, "DriftDetected")
	w.ExpectCommandOutput(0, "status", "incident-42")
	w.ExpectCommandOutput(1, "diff", "as the sync app is suspended", "- delete ConfigMap $NS/c-1")
	w.ExpectCommandOutput(1, "sync --wait --timeout 2s", "Suspended")

	w.ExpectCommandOutput(0, "resume app", "The suspension of the sync app has ended")
	w.WaitForField("deployment/web", image, "web:1")
	w.WaitForDeletion("configmap/c-1")
	w.ExpectAllSynced()
	w.ExpectObjects("configmap/c-0", "configmap/new")
	w.WaitForMetric(-1, "trueup_suspended")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestSuspensionOfOneObjectEndsOnTimeAcrossARestart(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), numbered("app", "c", 1)))
	w.ExpectCommandOutput(0, "suspend deploy/web -n $NS")
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.Patch("kubectl-edit", "configmap/c-0", "data: {k: edited}")
	w.WaitForField("configmap/c-0", "data.k", "v")
	w.WaitForMetric(1, "trueup_suspended", "object_name=web")
	w.WaitForStatus("app", inventory.Suspended, "Deployment.apps $NS/web")
	if out := w.ExpectCommandOutput(1, "diff", "this waits, as it is suspended"); strings.Contains(out, "which waits") {
		t.Errorf("diff says that the whole sync waits:\n%s", out)
	}
	w.ExpectCommandOutput(1, "resume app", "Still in force: Deployment.apps $NS/web")

	w.Stop()
	out := w.ExpectCommandOutput(0, "suspend deployments.apps/web -n $NS --for 3s", "when the agent next runs")
	w.Start()
	w.WaitForEvent("DriftOverwritten", "web:hot")
	w.WaitForEvent("Resumed", "Deployment.apps $NS/web")
	until := regexp.MustCompile(`until (\S+)`).FindStringSubmatch(out)[1]
	if overwritten := w.RunKubectl("get", "events", "--field-selector", "reason=DriftOverwritten,involvedObject.name=web", "-o", "jsonpath={..lastTimestamp}"); overwritten < until {
		t.Errorf("it was overwritten at %s, before %s", overwritten, until)
	}
}

func TestSuspendAllCoversNewSyncs(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: '*', namespace: $NS}]", merged(numbered("a", "a", 1), numbered("b", "b", 1)))
	w.ExpectCommandOutput(0, "suspend --all")
	w.ExpectWrites(func() { w.Push(merged(files{"a": gone}, numbered("c", "c", 1))) })
	w.ExpectCommandOutput(0, "resume --all")
	w.WaitForField("configmap/c-0", "data.k", "v")
	w.WaitForDeletion("configmap/a-0")
}

func TestSuspensionFollowsItsObjects(t *testing.T) {
	t.Parallel()
	shared := configMap("shared", "k: v")
	w := newDeployedEnv(t, plain, "syncs: [{path: '*', namespace: $NS}]", files{"b/shared.yaml": shared})
	w.Push(files{"a/shared.yaml": shared, "a/own.yaml": configMap("own", "k: v")})
	w.ExpectCommandOutput(0, "suspend a")
	w.ExpectWrites(func() {
		for _, name := range []string{"own", "shared"} {
			w.Patch("kubectl-edit", "configmap/"+name, "data: {k: hot}")
			w.WaitForEvent("DriftDetected ConfigMap/" + name)
		}
		w.Push(files{"a/own.yaml": gone, "c/own.yaml": configMap("own", "k: v")})
		w.WaitForStatus("c", inventory.Progressing, "to let go of ConfigMap $NS/own")
	})
	w.ExpectCommandOutput(0, "resume a")
	w.WaitForField("configmap/own", "data.k", "v")
	w.WaitForField("configmap/shared", "data.k", "v")

	// During an outage, with nothing to render from.
	w.Stop()
	w.WipeCache()
	w.remote.Intercept(gitDown)
	w.Launch()
	w.WaitForLog("the last good revision cannot be had")
	w.ExpectCommandOutput(0, "suspend a --timeout 2m")
	w.ExpectEventCount(2, "Suspended")
}

func TestSyncDoesNotTrustAnInventoryThatCouldNotBeWritten(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	proxy := w.StartProxy()
	w.Deploy(numbered("app", "c", 1))
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, ".inventory.") {
			http.Error(rw, "oops", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.PushOnly(numbered("app", "c", 2))
	w.WaitForEvent("SyncFailed", "save inventory")
	w.ExpectCommandOutput(1, "sync --wait --timeout 2s")
	w.WaitUntil("status to say why", func() bool { return strings.Contains(w.ExpectCommandOutput(0, "status"), "the sync app cannot go on") })
	proxy.Intercept(nil)
	w.ExpectCommandOutput(0, "sync --wait")
	w.ExpectObjects("configmap/c-1")
}

func TestReclaimLetsGitWinOnce(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+preserveImages)
	w.Create(secret("s", "k: live"))
	w.Push(merged(web("1"), files{"app/s.yaml": secret("s", "k: git")}))
	w.Start()
	w.ExpectCommandOutput(0, "explain secret/s -n $NS", "It is in conflict", "default onCreate")
	w.ExpectCommandOutput(0, "reclaim secret/s -n $NS", "data.k")
	w.ExpectField("secret/s", "data.k", "Z2l0")

	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.RunKubectl("set", "env", "deploy/web", "DEBUG=1")
	w.Patch("some-operator", "deployment/web", "metadata: {annotations: {seen: 'yes'}}")
	w.WaitForMetric(3, "trueup_drift_fields")
	w.ExpectCommandOutput(0, "explain deploy/web -n $NS", "app/web.yaml at "+w.revision[:7], `"web:hot"`, "Changed by kubectl-set", "(rule 1)", "Added by some-operator")

	// Not waiting leaves the request in the control ConfigMap.
	w.ExpectCommandOutput(0, "reclaim deploy/web spec.template.spec.containers[*].image -n $NS --timeout 0")
	w.WaitForEvent("DriftOverwritten", "web:hot", "as trueup reclaim asked for it")
	w.WaitForMetric(2, "trueup_drift_fields")
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.ExpectEventCount(2, "DriftPreserved", "web:hot")
	w.Restart()
	w.ExpectField("deployment/web", image, "web:hot")

	w.ExpectCommandOutput(0, "reclaim deploy/web -n $NS")
	w.ExpectField("deployment/web", app+".env", absent)
	w.ExpectField("deployment/web", "metadata.annotations.seen", "yes")
	w.ExpectCommandOutput(1, "reclaim deploy/web -n $NS", "no such drift")
	w.ExpectCommandOutput(0, "explain", "kubectl.kubernetes.io/restartedAt")
}

func TestCapturedPatchResolvesDriftWithNoRollout(t *testing.T) {
	t.Parallel()
	base := deployment("image: web, env: [{name: A, value: a}, {name: B, value: b}], ports: [{containerPort: 80}], envFrom: [{configMapRef: {name: cfg}}]}, {name: side, image: side, args: [a]", "replicas: 1")
	set := func(args ...string) func(*testEnv) { return func(w *testEnv) { w.RunKubectl(args...) } }
	for name, test := range map[string]struct {
		overlay, ref, section string
		edit                  func(*testEnv)
	}{
		"variables":        {"", "deployment/web", "patches", set("set", "env", "deploy/web", "-c", "app", "A-", "B=tuned", "C=new")},
		"second container": {"namespace: $NS", "deployment/web", "patches", set("patch", "deploy/web", "-p", "{spec: {template: {spec: {containers: [{name: side, args: [b]}]}}}}")},
		"prefix":           {"namePrefix: x-", "deployment/x-web", "patches", set("scale", "deploy/x-web", "--replicas=3")},
		"images":           {"images: [{name: web, newTag: '1'}]", "deployment/web", "transformers", set("set", "image", "deploy/web", "app=web:hot")},
		"generated name": {"configMapGenerator: [{name: cfg, literals: [k=v]}]\nnamespace: $NS", "deployment/web", "patches",
			set("patch", "deploy/web", "--type=json", "-p", "[{op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: s}}}]")},
		"custom resource": {"", "gadget/g", "patches", func(w *testEnv) {
			w.Patch("kubectl-edit", "gadget/g", "spec: {size: null, config: {a: {b: 1}}, routes: [{name: x}, {name: one}]}")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			overlay := "resources: [../base]\n" + test.overlay + "\n"
			w := newTestEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]")
			w.InstallCRDs(gadgetCRD)
			w.Deploy(files{
				"base/kustomization.yaml": "resources: [all.yaml]", "base/all.yaml": documents(base, gadget("g", "size: 1, routes: [{name: one}]")), "app/kustomization.yaml": overlay,
			})
			test.edit(w)
			w.WaitForEvent("DriftPreserved")
			spec, generation := w.GetField(test.ref, "spec"), w.GetField(test.ref, "metadata.generation")

			kind, name := path.Split(test.ref)
			patch := w.ExpectCommandOutput(0, "capture "+strings.Replace(kind, "gadget", "gadget.$NS.example.com", 1)+name+" -n $NS", "#   "+test.section+":")
			if strings.Contains(patch, "cfg-") {
				t.Errorf("the patch freezes a generated name:\n%s", patch)
			}
			entry := map[string]string{"patches": "{path: fix.yaml}", "transformers": "fix.yaml"}[test.section]
			w.Push(files{"app/fix.yaml": patch, "app/kustomization.yaml": overlay + test.section + ": [" + entry + "]"})
			w.WaitForEvent("DriftResolved")
			w.WaitForMetric(-1, "trueup_drift_fields")
			w.ExpectField(test.ref, "spec", spec)
			w.ExpectField(test.ref, "metadata.generation", generation)
			w.ExpectCommandOutput(0, "diff", "nothing to change.")
		})
	}
}

func TestSyncWaitsUntilTheRevisionIsAppliedAndHealthy(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.interval = "1h"
	w.Deploy(web("1"))
	// The test plays the controller, and so chooses when the rollout ends.
	rollOut := func(ready int, reason string) {
		w.Patch("kube-controller-manager", "deployment/web", fmt.Sprintf("status: {observedGeneration: %s, replicas: 2, updatedReplicas: 2, readyReplicas: %d, availableReplicas: %[2]d, "+
			"conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True', reason: %s}]}", w.GetField("deployment/web", "metadata.generation"), ready, reason), "status")
	}
	waitInVain := func(texts ...string) {
		t.Helper()
		w.WaitUntilNoMismatch(func() string {
			out, code := w.RunTrueup("sync", "--wait", "--timeout", "1s")
			if code == 0 {
				t.Fatalf("sync --wait succeeded: %s", out)
			}
			return map[bool]string{false: fmt.Sprintf("want %q in: %s", texts, out)}[w.containsAll(out, texts)]
		})
	}
	rollOut(2, "NewReplicaSetAvailable")
	w.ExpectCommandOutput(0, "sync --wait", "Applied and healthy", w.revision[:7])

	w.PushOnly(web("2"))
	waitInVain("Unready: Deployment.apps $NS/web")
	w.ExpectField("deployment/web", image, "web:2")
	rollOut(1, "ReplicaSetUpdated")
	waitInVain("Available: 1/2")
	rollOut(1, "ProgressDeadlineExceeded")
	w.WaitForMetric(1, "trueup_sync_health", "health=Degraded")
	rollOut(2, "NewReplicaSetAvailable")
	w.ExpectCommandOutput(0, "sync app --wait --revision "+w.revision, w.revision[:7])
	w.ExpectCommandOutput(1, "sync --revision 0123abc --timeout 1s")

	w.PushOnly(files{"app/c.yaml": "{"})
	waitInVain("Failed: app/c.yaml")
	w.PushOnly(files{"app/c.yaml": gone})
	w.remote.Intercept(gitDown)
	waitInVain("the source main: fetch")
	w.remote.Intercept(nil)
	w.ExpectCommandOutput(0, "sync --wait", w.revision[:7])

	w.agent.Stop(syscall.SIGTERM)
	w.PushOnly(web("3"))
	waitInVain("the agent, which is not running")
}

func TestHelpFitsEightyColumns(t *testing.T) {
	t.Parallel()
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(mustRun(t, binary, "--help"), -1)
	for _, command := range commands {
		help := mustRun(t, binary, command[1], "--help")
		if long := regexp.MustCompile(`(?m)^.{81,}`).FindString(help); long != "" && command[1] != "completion" {
			t.Errorf("the help of %s has the line %q", command[1], long)
		}
		if !strings.Contains(help, "Examples:") && !slices.Contains([]string{"completion", "help", "version"}, command[1]) {
			t.Errorf("the help of %s has no example", command[1])
		}
	}
	if len(commands) < 15 {
		t.Errorf("found only %q", commands)
	}
}
