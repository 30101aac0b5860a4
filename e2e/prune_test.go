package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// WaitForHeldObjects expects objects to be held for a reason, to be told so, and to stay so over a restart.
func (w *testEnv) WaitForHeldObjects(sync, reason string, refs ...string) {
	w.t.Helper()
	_, name, _ := strings.CutLast(refs[0], "/")
	w.WaitForEvent("PruneHeld", "inventory."+sync+":", reason, name, "To go ahead: trueup approve "+sync+" --agent-name $NS --agent-namespace $NS")
	w.WaitForMetric(float64(len(refs)), "trueup_prune_held_objects", "sync="+sync)
	w.quiet()
	events := len(w.ListEvents("PruneHeld"))
	w.ExpectWrites(w.Restart)
	w.WaitForMetric(float64(len(refs)), "trueup_prune_held_objects", "sync="+sync)
	w.ExpectEventCount(events, "PruneHeld")
	w.ExpectObjects(refs...)
}

func (w *testEnv) ExpectNoDeletion() {
	w.t.Helper()
	for _, r := range w.filterObjectRequests(w.ListRequests()) {
		if r.Verb == "delete" {
			w.t.Fatalf("the agent deleted %s/%s", r.ObjectRef.Resource, r.ObjectRef.Name)
		}
	}
}

func refs(prefix string, count int) []string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("configmap/%s-%d", prefix, i))
	}
	return all
}

const twoSyncs = "syncs: [{path: a, namespace: $NS}, {path: b, namespace: $NS}]\n"

func TestHoldWhileAChangeIsUnapplied(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("old", "k: v"), "app/d.yaml": configMap("other", "k: v")})
	w.Push(files{"app/c.yaml": configMap("New_Name", "k: v")})
	w.WaitForEvent("PruneHeld", "$NS/old: a change in Git is still unapplied", "New_Name")
	w.Restart()
	w.ExpectNoDeletion()

	w.Push(files{"app/c.yaml": configMap("new-name", "k: v")})
	w.WaitForDeletion("configmap/old")
	w.WaitForStatus("app", inventory.Synced)

	w.Push(files{"app/c.yaml": configMap("Bad_Again", "k: v")})
	w.Approve("app")
	w.WaitForDeletion("configmap/new-name")
}

func TestHoldWhileATouchedSyncDoesNotRender(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 4), numbered("b", "b", 1)))
	w.Push(files{"a/a-0.yaml": gone, "b/broken.yaml": "{"})
	w.WaitForHeldObjects("a", "may have moved to a sync that does not render (b)", "configmap/a-0")

	// This push does not touch b, so its deletion is an ordinary one.
	w.Push(files{"a/a-1.yaml": gone})
	w.WaitForDeletion("configmap/a-1")
	w.ExpectObjects("configmap/a-0")
	w.Approve("a")
	w.WaitForDeletion("configmap/a-0")

	w.Push(files{"a/a-2.yaml": gone, "b/later.yaml": configMap("later", "")})
	w.WaitForStatus("a", inventory.Held)
	w.Push(files{"b/broken.yaml": gone})
	w.WaitForDeletion("configmap/a-2")
}

func TestHoldWhileATouchedSyncsPathIsMissing(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 2), numbered("b", "b", 1)))
	w.Push(merged(files{"b": gone, "a/a-1.yaml": gone, "renamed/a-1.yaml": configMap("a-1", "k: v")}, numbered("renamed", "b", 1)))
	w.WaitForHeldObjects("a", "may have moved to a sync that does not render (b)", "configmap/a-1")
}

func TestObjectCopiedToABrokenSyncEarlierIsHeld(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 2), numbered("b", "b", 1)))
	uid := w.GetUID("configmap/a-1")
	w.Push(files{"b/broken.yaml": "{", "b/copy.yaml": configMap("a-1", "k: v")})
	w.Push(files{"a/a-1.yaml": gone})
	w.WaitForHeldObjects("a", "may have moved to a sync that does not render (b)", "configmap/a-1")
	w.Push(files{"b/broken.yaml": gone})
	w.ExpectAllSynced()
	w.ExpectField("configmap/a-1", "metadata.uid", uid)
}

func TestRenameOfADirectoryEscapesNoGuard(t *testing.T) {
	t.Parallel()
	built := func(dir, extra string) files {
		return files{dir + "/kustomization.yaml": "namePrefix: p-\nresources: [../../base/c.yaml]\npatches: [{path: patch.yaml}]\n" + extra, dir + "/patch.yaml": configMap("c", "b: patch")}
	}
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(built("apps/one", ""), numbered("apps/other", "o", 1), files{"base/c.yaml": configMap("c", "a: base")}))
	w.ExpectWrites(func() {
		w.Push(merged(files{"apps/one": gone}, built("apps/two", "broken: [")))
		w.Push(merged(files{"apps/two": gone}, built("apps/three", "broken: [")))
	})
	w.WaitForHeldObjects("apps-one", "does not render (apps-three)", "configmap/p-c")
	w.Push(merged(files{"apps/three": gone}, built("apps/four", "")))
	w.WaitForDeletion("configmap/$NS.inventory.apps-one")

	w.ExpectWrites(func() {
		w.Push(merged(files{"apps/four": gone}, built("apps/five", "broken: [")))
		w.Push(files{"apps/five/kustomization.yaml": gone})
	})
	w.WaitForStatus("apps-five", inventory.Held, "lost its kustomization")
	w.WaitForHeldObjects("apps-four", "(apps-five)", "configmap/p-c")

	w.Push(built("apps/five", "namespace: $NS-later"))
	w.WaitForStatus("apps-four", inventory.Held, "still unapplied", "in the sync apps-five")
	w.ExpectNoDeletion()
	w.Create(namespace("$NS-later"))
	w.WaitForDeletion("configmap/p-c")

	// A failed creation holds the commit's removals, however little the two have in common.
	w.Push(files{"apps/five": gone, "apps/six/s.yaml": documents(secret("new", ""), secret("Invalid", ""))})
	w.WaitForHolds(heldObjects{"ConfigMap/p-c": {inventory.ChangeUnapplied}}, "Invalid")
	w.Push(files{"apps/six/s.yaml": secret("new", "")})
	w.WaitForDeletion("configmap/$NS-later/p-c")
	w.ExpectObjects("secret/new")
}

func TestApprovalShowsEveryReasonAndLiftsNoOther(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, oneSync, files{"app/all.yaml": documents(namespace("$NS-full"), namespace("$NS-filled"), claim("data", "")), "app/README.md": ""})
	w.Create(manifest("v1", "Secret", "theirs", "namespace: $NS-full", ""))
	w.Push(files{"app/all.yaml": gone})
	w.Create(manifest("v1", "Secret", "later", "namespace: $NS-filled", ""))
	out := w.Approve("app")
	if !w.containsAll(out, []string{"renders nothing (app), and a volume", "renders nothing (app), and the namespace holds objects that are not being pruned (Secret $NS-full/theirs)"}) {
		t.Errorf("approve said:\n%s", out)
	}
	w.WaitForDeletion("namespace/$NS-full", "persistentvolumeclaim/data")
	w.WaitForHeldObjects("app", "(Secret $NS-filled/later)", "namespace/$NS-filled")

	// What was approved does not come back from an earlier revision.
	w.Stop()
	w.Push(files{"app/broken.yaml": "{"})
	w.ExpectWrites(w.Start)

	w.Reconfigure("syncs: [{path: elsewhere}]")
	w.WaitForLog("no longer configured", "sync=app objects=1")
	w.WaitUntil("the hold to be withdrawn", func() bool { return w.ListInventories()["app"].Status.Hold == "" })
}

func TestStrayIsFoundWhenAllRecordsAreLost(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(numbered("apps/a", "a", 1), files{"apps/b/s.yaml": secret("s", "")}))
	w.Stop()
	w.Delete("configmap/$NS.inventory.apps-b")
	w.Delete("configmap/$NS.source.main")
	w.Push(files{"apps/b": gone})
	w.Start()
	w.WaitForHeldObjects("apps-b", "no inventory or render knows it", "secret/s")
}

func TestHoldWhenAPathIsEmptyOrMissing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, sync, reason string
		change               files
	}{
		"empty":      {oneSync, "app", "the path renders nothing", files{"app/c-0.yaml": gone, "app/README.md": "x"}},
		"missing":    {oneSync, "app", "the configured path is missing", files{"app": gone}},
		"whole glob": {"syncs: [{path: 'a*', namespace: $NS}]", "app", "the configured path is missing", files{"app": gone}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, c.config, numbered("app", "c", 1))
			w.Push(c.change)
			w.WaitForHeldObjects(c.sync, c.reason, "configmap/c-0")
			w.Approve(c.sync)
			w.WaitForDeletion("configmap/c-0")
			w.Push(numbered("app", "c", 1))
			w.ExpectAllSynced()
			w.ExpectNoDrift()
		})
	}
}

func TestHoldWhenAKustomizationIsLost(t *testing.T) {
	t.Parallel()
	kustomization := files{"app/kustomization.yaml": "namePrefix: prod-\nresources: [../base]\npatches: [{path: patch.yaml}]"}
	w := newDeployedEnv(t, plain, oneSync, merged(kustomization, files{
		"base/kustomization.yaml": "resources: [c.yaml]", "base/c.yaml": configMap("c", "a: base"), "app/patch.yaml": configMap("c", "b: patch"),
	}))
	w.ExpectWrites(func() { w.Push(removed(kustomization)) })
	w.WaitForHeldObjects("app", "lost its kustomization file, so applying is held too (app)", "configmap/prod-c")
	w.ExpectWrites(func() { w.Push(kustomization) })
	w.WaitForStatus("app", inventory.Synced)

	w.Push(removed(kustomization))
	w.Approve("app")
	w.WaitForField("configmap/c", "data", `{"b":"patch"}`)
	w.WaitForDeletion("configmap/prod-c")
	w.WaitForStatus("app", inventory.Synced)
}

func TestHoldOnMassDeletion(t *testing.T) {
	t.Parallel()
	most := numbered("app", "c", 11)
	w := newDeployedEnv(t, plain, oneSync, merged(most, numbered("app", "rest", 10)))
	// As many new objects do not make it less than half of what there was.
	w.Push(merged(removed(most), numbered("app", "new", 11)))
	w.WaitForHeldObjects("app", "one push removed most of what this syncs entry managed", refs("c", 11)...)

	w.Push(merged(numbered("app", "c", 9), removed(numbered("app", "new", 1))))
	w.WaitForDeletion("configmap/c-9", "configmap/c-10", "configmap/new-0")
	w.ExpectObjects(refs("c", 9)...)

	// Eleven of twenty-nine are not most.
	w.Push(merged(removed(numbered("app", "c", 9)), removed(numbered("app", "rest", 2))))
	w.WaitForDeletion("configmap/c-0", "configmap/rest-1")
}

func TestMassDeletionCountsAllOfAGlob(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]\nmassDeletion: {objects: 3, percent: 60}",
		merged(numbered("apps/a", "a", 2), numbered("apps/b", "b", 2), numbered("apps/c", "c", 2)))
	w.Push(files{"apps/a": gone, "apps/b": gone})
	w.WaitForHeldObjects("apps-a", "one push removed most", refs("a", 2)...)
	w.Approve("apps-a")
	w.WaitForDeletion(append(refs("a", 2), "configmap/$NS.inventory.apps-a")...)
	w.Push(files{"README.md": "x"})
	w.WaitForHeldObjects("apps-b", "one push removed most", refs("b", 2)...)
}

func TestHoldWhenTheSameInputsRenderLess(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 1))
	// An older kustomize that rendered one more object would have left this behind.
	w.Stop()
	w.RunKubectlWithInput(manifest("v1", "ConfigMap", "lost", "labels: {trueup.dev/agent: $NS, trueup.dev/sync: app}", ""), "apply", "--server-side", "--field-manager", "$NS", "-f", "-")
	w.EditInventory("app", func(inv *inventory.Inventory) {
		entry := inventory.Entry{UID: w.Get("configmap/lost").GetUID()}
		entry.Kind, entry.Namespace, entry.Name = "ConfigMap", w.ns, "lost"
		inv.Entries[entry.ID] = &entry
		inv.Render.Count++
	})
	w.Start()
	w.WaitForHeldObjects("app", "the same files now render fewer objects", "configmap/lost")
	w.Approve("app")
	w.WaitForDeletion("configmap/lost")
}

// EditInventory changes a stored inventory. The agent must be stopped.
func (w *testEnv) EditInventory(sync string, edit func(*inventory.Inventory)) {
	w.t.Helper()
	contents, err := inventory.NewStore(w.newCoreClient(), w.ns, w.ns).Load(w.t.Context())
	require(w.t, err)
	inv := contents.Records[sync].Inventory().Clone()
	edit(&inv)
	require(w.t, contents.Records[sync].Save(w.t.Context(), inv))
}

func TestHoldOnStraysOfALostInventory(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(numbered("apps/a", "a", 2), files{
		"apps/a/sa.yaml": manifest("v1", "ServiceAccount", "unwatched", "", ""), "apps/b/s.yaml": secret("s", "k: v"),
	}))
	w.Stop()
	w.Delete("configmap/$NS.inventory.apps-a")
	w.Delete("configmap/$NS.inventory.apps-b")
	w.Push(files{"apps/a/a-1.yaml": gone, "apps/a/sa.yaml": gone, "apps/b": gone})
	w.Start()
	w.WaitForMetric(3, "trueup_prune_held_objects")
	w.WaitForHeldObjects("apps-a", "no inventory or render knows it", "configmap/a-1", "serviceaccount/unwatched")
	w.WaitForHeldObjects("apps-b", "no inventory or render knows it", "secret/s")
	w.ExpectNoDeletion()

	w.Approve("apps-a")
	w.WaitForDeletion("configmap/a-1", "serviceaccount/unwatched")
	uid := w.GetUID("secret/s")
	w.Push(files{"apps/b/s.yaml": secret("s", "k: new")})
	w.ExpectAllSynced()
	w.ExpectField("secret/s", "metadata.uid", uid)
	w.ExpectNoDrift()
}

func TestHoldOnVolumes(t *testing.T) {
	t.Parallel()
	volumes := files{
		"app/claim.yaml":  claim("data", ""),
		"app/volume.yaml": manifest("v1", "PersistentVolume", "$NS", "", "spec: {storageClassName: $NS, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /d}}"),
		"app/cache.yaml":  claim("cache", "annotations: {trueup.dev/prune: 'true'}"),
	}
	w := newDeployedEnv(t, controlled, oneSync, merged(volumes, numbered("app", "c", 1)))
	w.Patch("kubectl-annotate", "persistentvolumeclaim/data", "metadata: {annotations: {trueup.dev/prune: 'true'}}")
	w.Push(removed(volumes))
	w.WaitForDeletion("persistentvolumeclaim/cache")
	w.WaitForHeldObjects("app", "may hold data", "persistentvolumeclaim/data", "persistentvolume/$NS")
	if out := w.Approve("app"); !w.containsAll(out, []string{"may hold data", "PersistentVolumeClaim $NS/data", "released"}) {
		t.Errorf("approve said:\n%s", out)
	}
	w.WaitForDeletion("persistentvolumeclaim/data", "persistentvolume/$NS")
	w.WaitForStatus("app", inventory.Synced)
}

func TestApprovalReleasesThatSetAndNoLaterOne(t *testing.T) {
	t.Parallel()
	claims := files{"app/1.yaml": claim("one", ""), "app/2.yaml": claim("two", ""), "app/3.yaml": claim("three", "")}
	w := newDeployedEnv(t, controlled, oneSync, merged(claims, numbered("app", "c", 1)))
	if out := w.Approve("app"); !strings.Contains(out, "holds nothing") {
		t.Errorf("approve said: %s", out)
	}
	w.Push(files{"app/1.yaml": gone})
	if out, code := w.RunTrueup("approve", "app", "--dry-run"); code != 0 || !strings.Contains(out, "/one") {
		t.Errorf("a dry run gave %d: %s", code, out)
	}
	w.WaitForHeldObjects("app", "may hold data", "persistentvolumeclaim/one")

	// The approval waits for the agent, and by then there is more.
	w.Stop()
	if out, code := w.RunTrueup("approve", "app", "--timeout", "200ms"); code != 0 || !strings.Contains(out, "is stored, and takes effect when the agent next runs") {
		t.Errorf("with no agent, approve gave %d: %s", code, out)
	}
	w.Push(files{"app/2.yaml": gone})
	w.Start()
	w.WaitForDeletion("persistentvolumeclaim/one")
	w.WaitForHeldObjects("app", "may hold data", "persistentvolumeclaim/two")

	// The old approval is still there, and fits no later set of the same names.
	w.Push(files{"app/1.yaml": claims["app/1.yaml"], "app/2.yaml": claims["app/2.yaml"]})
	w.Push(files{"app/1.yaml": gone})
	w.WaitForHeldObjects("app", "may hold data", "persistentvolumeclaim/one")

	if out, code := w.RunTrueup("approve", "ap"); code != 1 || !strings.Contains(out, "use one of: app") {
		t.Errorf("a wrong name gave %d: %s", code, out)
	}
}

func appWithNamespace(name string) files {
	in := "namespace: $NS-" + name
	return files{"apps/" + name + "/all.yaml": documents(namespace("$NS-"+name),
		strings.Replace(deployment("image: web", ""), `"web", `, `"web", `+in, 1),
		manifest("v1", "Service", "web", in, "spec: {selector: {app: web}, ports: [{port: 80}]}"))}
}

func TestAppGoesWithItsNamespaceUnlessThatHoldsMore(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, "syncs: [{path: 'apps/*'}]", merged(appWithNamespace("own"), appWithNamespace("shared"), appWithNamespace("stays")))
	w.WaitUntil("the control plane to fill the namespace", func() bool { return len(w.List("pod/$NS-own/", "")) == 1 })
	w.Create(manifest("v1", "Secret", "theirs", "namespace: $NS-shared", ""))

	w.Push(files{"apps/own": gone})
	w.WaitForDeletion("namespace/$NS-own", "configmap/$NS.inventory.apps-own")
	w.ExpectEventCount(0, "PruneHeld")

	w.Push(files{"apps/shared": gone})
	w.WaitForDeletion("deployment/$NS-shared/web")
	w.WaitForHeldObjects("apps-shared", "the namespace holds objects that are not being pruned (Secret $NS-shared/theirs)", "namespace/$NS-shared")
	w.Delete("secret/$NS-shared/theirs")
	w.WaitForDeletion("namespace/$NS-shared")
}

func TestHeldClaimHoldsItsNamespaceInAnotherSync(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, twoSyncs, merged(numbered("a", "a", 1), numbered("b", "b", 1), files{
		"a/ns.yaml": namespace("$NS-data"), "b/claim.yaml": claim("data", "namespace: $NS-data"),
	}))
	w.Push(files{"a/ns.yaml": gone, "b/claim.yaml": gone})
	w.WaitForHeldObjects("a", "(PersistentVolumeClaim $NS-data/data)", "namespace/$NS-data")
	w.Approve("a")
	w.WaitForDeletion("namespace/$NS-data")
	w.ExpectAllSynced()
}

func TestHoldOnACRDWithInstances(t *testing.T) {
	t.Parallel()
	planets := documents(crd("Planet", "Cluster", "v1"), manifest("$NS.example.com/v1", "Planet", "mars", "", ""))
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("c", ""), "app/crds.yaml": documents(gadgetCRD, gadget("ours", ""), planets)})
	w.Create(gadget("theirs", ""))
	w.Push(files{"app/crds.yaml": gone})
	w.WaitForDeletion("gadget/ours", "customresourcedefinition/planets.$NS.example.com")
	w.WaitForHeldObjects("app", "the CRD still has instances (Gadget.$NS.example.com $NS/theirs)", "customresourcedefinition/gadgets.$NS.example.com")
	w.Approve("app")
	w.WaitForDeletion("customresourcedefinition/gadgets.$NS.example.com")
	w.WaitForStatus("app", inventory.Synced)
}

func TestWhatIsNeverPruned(t *testing.T) {
	t.Parallel()
	kept := files{}
	for name, metadata := range map[string]string{
		"ours": "annotations: {trueup.dev/prune: 'false'}",
		"bare": "annotations: {trueup.dev/prune: false}",
		"flux": "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}",
		"argo": "annotations: {argocd.argoproj.io/sync-options: 'Validate=false,Prune=false'}",
		"helm": "annotations: {helm.sh/resource-policy: keep}",
		"self": "labels: {app.kubernetes.io/name: trueup}",
		"live": "",
	} {
		kept["app/"+name+".yaml"] = manifest("v1", "ConfigMap", name, metadata, "")
	}
	kept["app/namespaces.yaml"] = documents(namespace("$NS"), namespace("kube-public"))
	w := newDeployedEnv(t, private(false), oneSync, merged(kept, numbered("app", "c", 12)))
	w.Patch("kubectl-annotate", "configmap/live", "metadata: {annotations: {trueup.dev/prune: 'false'}}")
	w.Push(removed(kept))
	w.ExpectEventCount(9, "PruneSkipped", "left Git, and stays unmanaged")
	w.ExpectField("configmap/helm", "metadata.labels", absent)
	w.Restart()
	w.WaitForStatus("app", inventory.Synced)
	w.WaitForMetric(12, "trueup_managed_objects")
	w.ExpectNoDeletion()
}

func TestReplacedObjectIsNotPruned(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 3))
	w.Stop()
	w.Delete("configmap/c-0")
	w.Create(manifest("v1", "ConfigMap", "c-0", "labels: {trueup.dev/agent: $NS, trueup.dev/sync: app}", ""))
	w.Patch("kubectl-label", "configmap/c-1", "metadata: {labels: {trueup.dev/agent: null}}")
	w.Push(removed(numbered("app", "c", 2)))
	w.Start()
	w.WaitForMetric(1, "trueup_managed_objects")
	w.ExpectNoDeletion()
}

func TestLeavingTheConfigurationLeavesObjectsRunning(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 2), numbered("b", "b", 2)))
	w.Reconfigure("syncs: [{path: a, namespace: $NS, prune: false}]")
	w.Push(files{"a/a-1.yaml": gone, "b/b-1.yaml": gone})
	w.Patch("kubectl-edit", "configmap/b-0", "data: {k: edited}")
	w.Restart()
	w.ExpectNoDeletion()
	w.ExpectField("configmap/b-0", "data.k", "edited")
	w.WaitForMetric(0, "trueup_prune_held_objects")
	w.WaitForMetric(-1, "trueup_sync_status", "sync=b")

	w.Reconfigure(twoSyncs)
	w.WaitForDeletion("configmap/b-1")
	w.ExpectField("configmap/b-0", "data.k", "v")
	w.WaitForHolds(heldObjects{"ConfigMap/a-1": {inventory.PruneWasDisabled}})
}

func TestMoveBetweenSyncsKeepsTheObjectAndItsDrift(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		from, to       string
		broken, midway bool
	}{{"a", "b", false, false}, {"b", "a", false, false}, {"a", "b", true, false}, {"b", "a", true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, twoSyncs+"rules: [{onUpdate: preserve}]",
				merged(numbered("a", "a", 1), numbered("b", "b", 1), files{c.from + "/m.yaml": configMap("m", "tuned: git, k: one")}))
			uid := w.GetUID("configmap/m")
			w.Patch("kubectl-edit", "configmap/m", "data: {tuned: theirs}")
			w.WaitForEvent("DriftPreserved")

			move := files{c.from + "/m.yaml": gone, c.to + "/m.yaml": configMap("m", "tuned: git, k: two")}
			if c.broken {
				w.Push(merged(move, files{c.to + "/0.yaml": "{"}))
				w.Push(files{"README.md": "x"})
				if c.midway {
					w.Restart()
				}
				move = files{c.to + "/0.yaml": gone}
			}
			w.Push(move)
			w.WaitForField("configmap/m", `metadata.labels["trueup.dev/sync"]`, c.to)
			w.ExpectField("configmap/m", "metadata.uid", uid)
			w.ExpectField("configmap/m", "data", `{"k":"two","tuned":"theirs"}`)
			w.WaitForMetric(1, "trueup_managed_objects", "sync="+c.from)
			w.WaitForMetric(1, "trueup_drift_fields", "sync="+c.to)
			w.ExpectAllSynced()
			w.ExpectEventCount(1, "Drift")
			w.ExpectNoDeletion()
		})
	}
}

func TestRenamingADirectoryKeepsItsObjects(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(numbered("apps/m", "c", 15), numbered("apps/other", "o", 1)))
	uid := w.GetUID("configmap/c-3")
	for _, rename := range [][2]string{{"m", "a"}, {"a", "z"}} {
		w.Push(merged(files{"apps/" + rename[0]: gone}, numbered("apps/"+rename[1], "c", 15)))
		w.WaitForDeletion("configmap/$NS.inventory.apps-" + rename[0])
	}
	w.Push(merged(files{"apps/z": gone, "apps/b/broken.yaml": "{"}, numbered("apps/b", "c", 15)))
	w.Restart()
	w.Push(files{"apps/b/broken.yaml": gone})
	w.WaitForDeletion("configmap/$NS.inventory.apps-z")

	// Here the configuration names the directory, and changes after it.
	w.Reconfigure("syncs: [{path: apps/b, namespace: $NS}]")
	w.Push(merged(files{"apps/b": gone}, numbered("elsewhere", "c", 15)))
	w.Reconfigure("syncs: [{path: elsewhere, namespace: $NS}]")
	w.WaitForDeletion("configmap/$NS.inventory.apps-b")
	w.ExpectField("configmap/c-3", `metadata.labels["trueup.dev/sync"]`, "elsewhere")
	w.ExpectField("configmap/c-3", "metadata.uid", uid)
	w.ExpectNoDeletion()
	w.ExpectNoDrift()
}

func TestChangeOfVersionOrGroupIsTheSameObject(t *testing.T) {
	t.Parallel()
	target := "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3"
	// Events are the one kind that a present server has in two groups.
	const event = "eventTime: '2026-01-01T00:00:00.000000Z', action: a, reason: r, type: Normal, reportingInstance: i"
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 1), numbered("b", "b", 1), files{
		"a/hpa.yaml":   manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", "", "spec: {"+target+", targetCPUUtilizationPercentage: 50}"),
		"a/event.yaml": manifest("v1", "Event", "e", "", event+", reportingComponent: c, involvedObject: {namespace: $NS}"),
	}))
	uids := []string{w.GetUID("horizontalpodautoscaler/web"), w.GetUID("event/e")}
	w.Push(files{
		"a/hpa.yaml": manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", "",
			"spec: {"+target+", metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]}"),
		"a/event.yaml": gone,
		"b/event.yaml": manifest("events.k8s.io/v1", "Event", "e", "", event+", reportingController: c, regarding: {namespace: $NS}"),
	})
	w.ExpectAllSynced()
	w.WaitForMetric(4, "trueup_managed_objects")
	if now := []string{w.GetUID("horizontalpodautoscaler/web"), w.GetUID("event/e")}; !slices.Equal(now, uids) {
		t.Errorf("the UIDs went from %q to %q", uids, now)
	}
	w.ExpectField("horizontalpodautoscaler/web", "spec.metrics[type=Resource].resource.target.averageUtilization", "70")
	w.ExpectNoDrift()
}

func TestTwoSyncsMayShareButNotDispute(t *testing.T) {
	t.Parallel()
	same := configMap("shared", "k: v")
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 1), numbered("b", "b", 1), files{"a/s.yaml": same, "b/s.yaml": same}))
	owner := w.GetField("configmap/shared", `metadata.labels["trueup.dev/sync"]`)
	other := map[string]string{"a": "b", "b": "a"}[owner]

	w.ExpectWrites(func() { w.Push(files{other + "/s.yaml": configMap("shared", "k: other")}) })
	w.WaitForStatus(other, inventory.Failed, fmt.Sprintf("(%s/s.yaml): the sync %s declares it differently in %[2]s/s.yaml, and so %[1]s does not apply it", other, owner))
	w.Push(files{owner + "/s.yaml": gone})
	w.WaitForField("configmap/shared", "data.k", "other")
	w.ExpectAllSynced()
	w.ExpectNoDeletion()

	w.Push(files{owner + "/s.yaml": configMap("shared", "k: other")})
	w.Push(files{"a/s.yaml": gone, "b/s.yaml": gone})
	w.WaitForDeletion("configmap/shared")
}

func TestBrokenAPIServiceIsNotAKindThatIsGone(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, private(false), oneSync, merged(numbered("app", "c", 2), files{"app/ns.yaml": namespace("$NS-empty")}))
	w.Stop()
	w.RunKubectlWithInput(manifest("apiregistration.k8s.io/v1", "APIService", "v1.down.example.com", "",
		"spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: none}}"), "create", "-f", "-")
	w.WaitUntil("discovery to list the group", func() bool { return strings.Contains(w.RunKubectl("get", "--raw", "/apis"), "down.example.com") })
	w.RunKubectl("wait", "--for", "condition=Available=False", "--timeout", "2m", "apiservice/v1.down.example.com")
	w.EditInventory("app", func(inv *inventory.Inventory) {
		entry := inventory.Entry{UID: "u"}
		entry.Group, entry.Kind, entry.Name = "down.example.com", "Thing", "t"
		inv.Entries[entry.ID] = &entry
	})
	w.Push(files{"app/c-1.yaml": gone, "app/c-0.yaml": configMap("c-0", "k: new"), "app/ns.yaml": gone})
	w.Start()
	w.ExpectField("configmap/c-0", "data.k", "new")
	w.WaitForDeletion("configmap/c-1")
	w.WaitForStatus("app", inventory.Failed, "prune Thing.down.example.com t: the server of the API group down.example.com does not answer")
	w.WaitForEvent("PruneHeld", "Namespace $NS-empty: what it holds cannot be listed")

	w.RunKubectl("delete", "apiservice", "v1.down.example.com")
	w.WaitForMetric(2, "trueup_managed_objects")
}

func TestDeniedDeleteAndHangingFinalizerKeepTheirEntries(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	proxy := w.StartProxy()
	w.Deploy(numbered("app", "c", 4))
	w.Patch("operator", "configmap/c-1", "metadata: {finalizers: [example.com/slow]}")
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		// The server itself refuses, as it takes the request for one from nobody in particular.
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/c-0") {
			r.Header.Set("Impersonate-User", "nobody")
		}
		next.ServeHTTP(rw, r)
	})
	w.Push(removed(numbered("app", "c", 3)))
	w.WaitForDeletion("configmap/c-2")
	w.WaitForEvent("SyncFailed", "prune ConfigMap $NS/c-0", "cannot delete", "grant that with RBAC")
	w.WaitForMetric(3, "trueup_managed_objects")

	proxy.Intercept(nil)
	w.WaitForStatus("app", inventory.Progressing, "the deletion of ConfigMap $NS/c-1, which has the finalizers example.com/slow")
	w.Patch("operator", "configmap/c-1", "metadata: {finalizers: null}")
	w.WaitForStatus("app", inventory.Synced)
	w.WaitForMetric(1, "trueup_managed_objects")
}

func TestLongAndOddNames(t *testing.T) {
	t.Parallel()
	dir, long, odd := "apps/"+strings.Repeat("very-long-directory/", 6)+"café", strings.Repeat("n", 253), "$NS:system:Odd_name"
	w := newDeployedEnv(t, plain, fmt.Sprintf("syncs: [{path: %q, namespace: $NS}]", dir), files{
		dir + "/keep.yaml": configMap("keep", ""),
		dir + "/all.yaml":  documents(configMap(long, "k: v"), manifest("rbac.authorization.k8s.io/v1", "ClusterRole", odd, "labels: {k: v}", "")),
	})
	w.Patch("kubectl-edit", "configmap/"+long, "data: {k: edited}")
	w.Patch("kubectl-edit", "clusterrole/"+odd, "metadata: {labels: {k: edited}}")
	w.WaitForEvent("DriftOverwritten ConfigMap/" + long)
	w.WaitForEvent("DriftOverwritten ClusterRole/" + odd)
	w.Push(files{dir + "/all.yaml": gone})
	w.WaitForDeletion("configmap/"+long, "clusterrole/"+odd)
}

func TestGeneratedConfigMapOutlivesThePodsThatUseIt(t *testing.T) {
	t.Parallel()
	generate := func(value string) files {
		return files{"app/kustomization.yaml": "resources: [web.yaml]\nconfigMapGenerator: [{name: env, literals: [K=" + value + "]}]"}
	}
	w := newDeployedEnv(t, controlled, oneSync, merged(generate("1"), files{"app/web.yaml": deployment("image: web, envFrom: [{configMapRef: {name: env}}]", "")}))
	old := "configmap/" + w.List("configmap", "trueup.dev/agent")[0].GetName()
	w.WaitUntil("the first Pod", func() bool { return len(w.List("pod", "")) == 1 })

	w.Push(generate("2"))
	w.WaitForStatus("app", inventory.Progressing, "the Pods that still use ConfigMap $NS/env-")
	w.ExpectObjects(old)
	w.WaitUntil("the second Pod", func() bool { return len(w.List("pod", "")) == 2 })
	for _, pod := range w.List("pod", "") {
		w.Patch("kubelet", "pod/"+pod.GetName(), "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", "status")
	}
	w.WaitForDeletion(old)
	w.WaitForStatus("app", inventory.Synced)
}

func TestPruneGoesInReverseOrder(t *testing.T) {
	t.Parallel()
	all := documents(gadgetCRD, gadget("g", ""), manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "$NS", "", ""))
	w := newDeployedEnv(t, plain, oneSync, files{"app/all.yaml": all, "app/c.yaml": configMap("c", "k: one")})
	requests := w.filterObjectRequests(w.RecordRequests(func() { w.Push(files{"app/all.yaml": gone, "app/c.yaml": configMap("c", "k: two")}) }))
	var order []string
	for _, r := range slices.DeleteFunc(requests, func(r sandbox.Request) bool { return !r.IsWrite() }) {
		order = append(order, r.ObjectRef.Resource)
	}
	if want := []string{"configmaps", "mutatingwebhookconfigurations", "gadgets", "customresourcedefinitions"}; !slices.Equal(order, want) {
		t.Errorf("the order of writes was %q, want %q", order, want)
	}
}
