package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

func TestCommitTouchesOnlyWhatItChanges(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(numbered("apps/a", "a", 3), numbered("apps/b", "b", 3)))
	w.WaitForEvent("Synced ConfigMap/$NS.inventory.apps-a", "with 3 objects: 3 created")
	renders := w.GetMetric("trueup_sync_duration_seconds_count", "stage=render")

	requests := w.RecordRequests(func() { w.Push(files{"apps/a/a-1.yaml": configMap("a-1", "k: new")}) })
	w.WaitForField("configmap/a-1", "data.k", "new")
	if got := w.filterObjectRequests(requests); len(got) != 1 || got[0].Verb != "patch" || got[0].ObjectRef.Name != "a-1" {
		t.Errorf("want one apply of a-1 and no read, got %+v", got)
	}
	if len(requests) > 4 || slices.Contains(writes(requests), "update configmaps/"+w.ns+".inventory.apps-b") {
		t.Errorf("want the apply, one inventory, one event and the revision, got %q", writes(requests))
	}
	w.WaitForMetric(renders+1, "trueup_sync_duration_seconds_count", "stage=render")

	requests = w.RecordRequests(func() { w.Push(files{"README.md": "hello", "apps/README.md": "hello"}) })
	if got, want := writes(requests), "update configmaps/"+w.ns+".source.main"; len(requests) != 1 || !slices.Equal(got, []string{want}) {
		t.Errorf("an unrelated commit made %d requests, writing %q; want only %q", len(requests), got, want)
	}
	w.WaitForMetric(renders+1, "trueup_sync_duration_seconds_count", "stage=render")
}

func TestAtRestThereIsOnlyPolling(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	fetches := w.remote.Fetches.Load()
	requests := w.RecordRequests(func() { w.Patch("controller", "deployment/web", "status: {replicas: 2}", "status") })
	if len(requests) > 0 || w.remote.Fetches.Load() != fetches {
		t.Errorf("polls and a status update caused %+v and %d fetches", requests, w.remote.Fetches.Load()-fetches)
	}
}

func TestCreateIsOneRequest(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 20))
	named := slices.DeleteFunc(w.filterObjectRequests(w.ListRequests()), func(r sandbox.Request) bool { return r.Verb == "list" })
	if len(named) != 20 {
		t.Errorf("20 objects took %d requests", len(named))
	}
}

func TestInventoryIsWrittenBeforeObjects(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	recorded := make(chan bool, 1)
	w.StartProxy().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/deployments/web") {
			select {
			case recorded <- len(w.ListInventories()["app"].Entries) == 1:
			default:
			}
		}
		next.ServeHTTP(rw, r)
	})
	w.Deploy(web("1"))
	if !<-recorded {
		t.Error("the object was created before the inventory had it")
	}
}

func TestStagesBringFoundationsFirstAndInterceptorsLast(t *testing.T) {
	t.Parallel()
	hook := manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "$NS", "", "")
	inNew := manifest("$NS.example.com/v1", "Gadget", "g", "namespace: $NS-new", "spec: {size: 1}")
	w := newDeployedEnv(t, plain, oneSync, files{"app/all.yaml": documents(hook, inNew, namespace("$NS-new"), gadgetCRD)})

	var order []string
	for _, r := range w.filterObjectRequests(w.ListRequests()) {
		if r.IsWrite() {
			order = append(order, r.ObjectRef.Resource)
		}
	}
	if len(order) != 4 || order[2] != "gadgets" || order[3] != "mutatingwebhookconfigurations" {
		t.Errorf("the order of writes was %q", order)
	}
	w.ExpectEventCount(0, "SyncFailed")
}

func TestSyncWaitsForAnotherSyncsNamespaceAndKind(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: app, namespace: $NS-new}, {path: infra}]", files{
		"app/all.yaml":   documents(configMap("c", "k: v"), manifest("$NS.example.com/v1", "Planet", "mars", "namespace: wrong", "")),
		"infra/all.yaml": documents(namespace("$NS-new"), crd("Planet", "Cluster", "v1")),
	})
	w.ExpectObjects("configmap/$NS-new/c", "planet/mars")
	w.WaitForMetric(2, "trueup_managed_objects", "sync=app")
}

func TestOneFailureStopsNoOtherObject(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(files{"app/good.yaml": configMap("good", "k: v"), "app/lost.yaml": manifest("v1", "ConfigMap", "lost", "namespace: $NS-later", "")})
	w.Start()
	w.ExpectObjects("configmap/good")
	w.WaitForEvent("SyncFailed", "ConfigMap $NS-later/lost (app/lost.yaml)", "the namespace $NS-later does not exist; add it to Git")
	w.WaitForMetric(1, "trueup_sync_status", "sync=app", "status=Failed")

	w.Create(namespace("$NS-later"))
	w.WaitForStatus("app", inventory.Synced)
	w.ExpectObjects("configmap/$NS-later/lost")
	w.WaitForEvent("Synced")
}

func TestImmutableFieldIsAnErrorAndNoReplacement(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	uid := w.GetUID("deployment/web")
	w.Push(files{"app/web.yaml": strings.ReplaceAll(web("1")["app/web.yaml"], "app: web", "app: other")})
	w.WaitForEvent("SyncFailed", "Deployment.apps $NS/web (app/web.yaml): spec.selector is immutable; rename the object")
	w.ExpectField("deployment/web", "metadata.uid", uid)
}

func TestRevertEndsAFailure(t *testing.T) {
	t.Parallel()
	good := files{"app/c.yaml": configMap("c", "a: '1'")}
	w := newDeployedEnv(t, plain, oneSync, good)
	for i, bad := range []string{configMap("c", "a: 1"), strings.Replace(good["app/c.yaml"], "v1", "v9", 1)} {
		w.Push(files{"app/c.yaml": bad})
		w.WaitForStatus("app", inventory.Failed, "app/c.yaml")
		w.ExpectWrites(func() { w.Push(good) })
		w.WaitForStatus("app", inventory.Synced)
		w.ExpectEventCount(2+i, "Synced")
	}
}

func TestEachNewProblemIsToldAndSyncedMeansSynced(t *testing.T) {
	t.Parallel()
	lost := func(name, in string) string { return manifest("v1", "ConfigMap", name, "namespace: $NS-"+in, "") }
	w := newTestEnv(t, plain, oneSync)
	w.Push(files{"app/a.yaml": lost("a", "none"), "app/b.yaml": lost("b", "none"), "app/c.yaml": configMap("c", "")})
	w.Start()
	w.Push(files{"app/b.yaml": lost("b", "other")})
	w.WaitForEvent("SyncFailed", "the namespace $NS-other does not exist")
	w.ExpectEventCount(0, "Synced")
	w.Push(files{"app/a.yaml": gone, "app/b.yaml": gone})
	w.ExpectEventCount(1, "Synced", "with 1 object: 1 created")
	w.ExpectEventCount(1, "Synced")
}

func TestOnceFailsWhileAChangeIsUnapplied(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": manifest("v1", "ConfigMap", "c", "finalizers: [example.com/slow]", "")})
	w.Stop()
	w.Delete("configmap/c")
	if out, code := w.RunOnce(); code != 1 || !strings.Contains(out, "waiting for the finalizers of ConfigMap") {
		t.Errorf("exit %d:\n%s", code, out)
	}
}

func TestGlobFollowsDirectories(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*/prod', namespace: $NS}]", files{
		"apps/web/prod/c.yaml": configMap("web", "k: v"),
		"apps/web/dev/c.yaml":  configMap("dev", "k: v"),
		"apps/db/prod/c.yaml":  configMap("db", "k: v"),
	})
	w.ExpectField("configmap/web", `metadata.labels["trueup.dev/sync"]`, "apps-web-prod")
	w.WaitForDeletion("configmap/dev")

	w.Push(files{"apps/db": gone, "apps/Cache Tier/prod/c.yaml": configMap("cache", "k: v")})
	w.WaitForField("configmap/cache", `metadata.labels["trueup.dev/sync"]`, "apps-cache-tier-prod")
	w.WaitForDeletion("configmap/db", "configmap/$NS.inventory.apps-db-prod")
	w.WaitForEvent("Pruned", "ConfigMap $NS/db")
	w.WaitForMetric(-1, "trueup_managed_objects", "sync=apps-db-prod")

	w.Stop()
	w.Push(files{"apps/Cache Tier": gone})
	w.Start()
	w.WaitForDeletion("configmap/cache")
}

func TestKeyDroppedFromGitLeavesTheCluster(t *testing.T) {
	t.Parallel()
	all := func(keys string) files {
		return files{"app/all.yaml": documents(gadgetCRD, configMap("c", keys), secret("s", keys), gadget("g", "config: {nested: {"+keys+"}}"))}
	}
	w := newDeployedEnv(t, plain, oneSync, all("keep: a, drop: b"))
	w.Push(all("keep: a"))
	w.ExpectField("configmap/c", "data", `{"keep":"a"}`)
	w.ExpectField("secret/s", "data", `{"keep":"YQ=="}`)
	w.ExpectField("gadget/g", "spec.config", `{"nested":{"keep":"a"}}`)
	w.ExpectNoDrift()
}

func TestOnlyWhatLeftGitIsPruned(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 2))
	w.Create(manifest("v1", "ConfigMap", "child", "labels: {trueup.dev/agent: $NS, trueup.dev/sync: app}", ""))

	w.ExpectWrites(func() { w.Push(files{"app/c-1.yaml": gone}) }, "delete configmaps/c-1")
	w.WaitForEvent("Pruned ConfigMap/$NS.inventory.app", "ConfigMap $NS/c-1")
	w.Restart()
	w.ExpectObjects("configmap/c-0", "configmap/child")
	w.WaitForStatus("app", inventory.Synced)
	w.WaitForMetric(1, "trueup_managed_objects", "sync=app")
}

func TestFailedOrEmptyRenderPrunesNothing(t *testing.T) {
	t.Parallel()
	good := files{"app/kustomization.yaml": "resources: [c.yaml]", "app/c.yaml": configMap("c", "k: v")}
	w := newDeployedEnv(t, plain, oneSync, good)
	for _, bad := range []struct {
		files files
		state inventory.State
		says  string
	}{
		{files{"app/c.yaml": "kind: [unclosed"}, inventory.Failed, "app/c.yaml:1"},
		{files{"app/c.yaml": gone}, inventory.Failed, "names app/c.yaml, which does not exist"},
		{files{"app/c.yaml": "# nothing"}, inventory.Held, "renders nothing"},
		{files{"app": gone}, inventory.Held, "path is missing"},
	} {
		w.ExpectWrites(func() { w.Push(bad.files) })
		w.WaitForStatus("app", bad.state, bad.says)
		w.ExpectWrites(func() { w.Push(good) })
		w.WaitForStatus("app", inventory.Synced)
	}
}

func TestHandEditAndDeletionAreUndoneWithNoPoll(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.interval = "1h"
	w.Deploy(merged(web("1"), files{"app/c.yaml": configMap("c", "k: v")}))
	w.WaitForMetric(0, "trueup_drift_total", "sync=app", "action=overwrite")

	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForField("deployment/web", image, "web:1")
	w.WaitForEvent("DriftOverwritten Deployment/web: " + image + ": kubectl-set changed web:1 to web:hot; overwritten (default onUpdate, app/web.yaml at " + w.revision[:7] + ")")

	w.RunKubectl("delete", "configmap", "c")
	w.WaitForField("configmap/c", "data.k", "v")
	w.WaitForEvent("DriftOverwritten ConfigMap/c", "deleted; created again")
	w.WaitForMetric(2, "trueup_drift_total", "sync=app", "action=overwrite")
	if polls := w.remote.Listings.Load(); polls != 1 {
		t.Errorf("the agent polled %d times", polls)
	}
	if described := w.RunKubectl("describe", "deploy/web"); !strings.Contains(described, "DriftOverwritten") {
		t.Errorf("kubectl describe does not show the event:\n%s", described)
	}
}

func gitDown(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	http.Error(w, "down", http.StatusServiceUnavailable)
}

func TestDriftIsUndoneWhileGitIsUnreachable(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 2))
	w.Push(files{"README.md": "a commit that the inventory does not name"})
	w.remote.Intercept(gitDown)
	w.WaitForLog("SyncFailed", "status 503")

	tamper := func() {
		w.Patch("kubectl-edit", "configmap/c-0", "data: {k: edited}")
		w.Delete("configmap/c-1")
		w.WaitForField("configmap/c-0", "data.k", "v")
		w.WaitForField("configmap/c-1", "data.k", "v")
	}
	tamper()
	w.Stop()
	w.Launch()
	tamper()
	if code, _ := w.Fetch("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz gives %d while only Git is down", code)
	}

	w.Stop()
	w.WipeCache()
	w.Launch()
	w.WaitForLog("drift is not repaired until a poll succeeds")
	w.WaitForMetric(2, "trueup_managed_objects", "sync=app")

	w.remote.Intercept(nil)
	w.Push(files{"app/c-1.yaml": gone})
	w.WaitForDeletion("configmap/c-1")
	w.WaitForLog("the source answers again")
}

func TestRestartOnBrokenCommitStillRepairsDrift(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 1))
	w.Stop()
	w.Push(files{"app/c-0.yaml": "not: [valid"})
	for range 2 {
		w.WipeCache()
		w.Start()
		w.WaitForStatus("app", inventory.Failed, "app/c-0.yaml:1")
		w.Patch("kubectl-edit", "configmap/c-0", "data: {k: edited}")
		w.WaitForField("configmap/c-0", "data.k", "v")
		w.Stop()
	}
	w.ExpectEventCount(1, "SyncFailed")
}

func TestForcePushBackwardsIsFollowed(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	first := w.revision
	w.Push(web("2"))
	for _, args := range [][]string{{"reset", "--hard", first}, {"push", "--force"}} {
		_, err := w.remote.RunGit(args...)
		require(t, err)
	}
	w.WaitForField("deployment/web", image, "web:1")
	w.Push(web("3"))
	w.ExpectField("deployment/web", image, "web:3")
}

func TestSilentSourceDelaysOnlyPruning(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{source: main, path: app, namespace: $NS}, {source: slow, name: theirs, path: app, namespace: $NS}]")
	slow, err := sandbox.StartRemote(t.TempDir())
	require(t, err)
	t.Cleanup(slow.Close)
	_, err = slow.Push("Add", numbered("app", "slow", 1))
	require(t, err)
	answer := make(chan struct{})
	slow.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-answer:
			next.ServeHTTP(rw, r)
		case <-r.Context().Done():
		}
	})
	w.otherSource = "{name: slow, interval: 200ms, timeout: 1h, url: '" + slow.URL + "'}"

	w.Deploy(numbered("app", "c", 2))
	w.Push(files{"app/c-0.yaml": configMap("c-0", "k: new"), "app/c-1.yaml": gone})
	w.ExpectField("configmap/c-0", "data.k", "new")
	w.WaitForHolds(heldObjects{"ConfigMap/c-1": {inventory.SourceUnavailable}}, "slow")
	w.WaitForDeletion("configmap/slow-0")
	close(answer)
	w.WaitForDeletion("configmap/c-1")
	w.WaitForField("configmap/slow-0", `metadata.labels["trueup.dev/sync"]`, "theirs")

	// A hold that lies in the other source ends with it.
	_, err = slow.Push("Break", files{"app/copy.yaml": configMap("c-2", "") + "{"})
	require(t, err)
	w.WaitForStatus("theirs", inventory.Failed)
	w.Push(files{"app/c-2.yaml": configMap("c-2", "")})
	w.Push(files{"app/c-2.yaml": gone})
	w.WaitForStatus("app", inventory.Held, "(theirs)")
	_, err = slow.Push("Mend", files{"app/copy.yaml": gone})
	require(t, err)
	w.WaitForDeletion("configmap/c-2")
}

func TestEndpoints(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if code, _ := w.Fetch(path); code != http.StatusOK {
			t.Errorf("%s gives %d", path, code)
		}
	}
	w.WaitForMetric(1, "trueup_source_info", "source=main", "revision="+w.revision)
	w.WaitForMetric(1, "trueup_sync_status", "sync=app")
	w.WaitForMetric(0, "trueup_prune_held_objects", "sync=app")
	if w.GetMetric("trueup_source_last_success_timestamp_seconds", "source=main") <= 0 {
		t.Error("the time of the last poll is not set")
	}
}

func TestStopInMidSyncLosesNothing(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(numbered("app", "c", 200))
	w.Launch()
	w.WaitUntil("the first object", func() bool { return w.Get("configmap/c-0") != nil })
	w.Stop()
	recorded := 0
	for _, entry := range w.ListInventories()["app"].Entries {
		if entry.UID != "" {
			recorded++
		}
	}
	if created := len(w.List("configmap", "trueup.dev/agent")); recorded != created {
		t.Errorf("%d objects were created, and %d recorded with their UID", created, recorded)
	}
	if recorded < 200 {
		w.WaitForStatus("app", inventory.Progressing, "stopped before")
		w.ExpectEventCount(0, "Synced")
	}
	w.Start()
	w.ExpectAllSynced()
	w.ExpectNoDrift()
}
