package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// releases are the commits whose stored state every later build must open. hack/tools.sh builds them.
var releases = []string{"6d8cb69"}

// forEachRelease runs test with a test environment whose agent and commands are those of a release, until it calls UseCurrentBinary.
func forEachRelease(t *testing.T, config string, test func(*testEnv)) {
	t.Helper()
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, config)
			var err error
			w.binary, err = sandbox.FindProgram("trueup-" + release)
			require(t, err)
			test(w)
		})
	}
}

func (w *testEnv) UseCurrentBinary() { w.binary = binary }

func TestUpgradeKeepsAllStoredState(t *testing.T) {
	t.Parallel()
	config := "syncs: [{path: app, namespace: $NS}, {path: 'apps/*', namespace: $NS}, {path: vars, namespace: $NS, substitute: {from: [{secret: vars}]}}]\n" +
		"rules: [{names: [web], onUpdate: preserve}, {names: [adopted, filled], onCreate: preserve}]"
	forEachRelease(t, config, func(w *testEnv) {
		t := w.t
		large, _ := bulk(t, 400, 200)
		w.InstallCRDs(vaultCRD)
		w.Create(secret("vars", "ID: CANARY-id"))
		w.Create(configMap("adopted", "k: theirs"))
		w.Create(gadget("filled", "items: [{id: CANARY-id, size: 2}]"))
		w.Deploy(merged(large, numbered("apps/held", "h", 1), numbered("apps/approved", "a", 1), numbered("apps/suspended", "s", 1), files{
			"apps/drift/all.yaml":      documents(deployment("image: 'web:1'", ""), configMap("adopted", "k: git"), job("", "ttlSecondsAfterFinished: 1")),
			"apps/held/claim.yaml":     claim("held", ""),
			"apps/approved/claim.yaml": claim("approved", ""),
			"vars/g.yaml":              gadget("filled", "items: [{id: '${ID}', size: 1}]"),
		}))
		w.CompleteJob("job/migrate")
		w.RunKubectl("delete", "job", "migrate", "--cascade=background")
		w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
		w.ExpectEventCount(3, "DriftPreserved")
		w.ExpectCommandOutput(0, "suspend apps-suspended --reason incident")
		w.Push(files{"apps/held/claim.yaml": gone, "apps/approved/claim.yaml": gone, "apps/suspended/s-0.yaml": configMap("s-0", "k: later")})
		w.WaitForMetric(2, "trueup_prune_held_objects")
		w.Stop()
		w.ExpectCommandOutput(0, "approve apps-approved --timeout 0")
		before := w.ListInventories()
		if len(w.List("configmap", "trueup.dev/role=part")) == 0 || !strings.Contains(w.GetField("configmap/$NS.inventory.app", inventoryText), `"format": 1`) {
			t.Fatal("the release did not store a split inventory of format 1")
		}

		w.UseCurrentBinary()
		w.ExpectWrites(w.Start, "delete persistentvolumeclaims/approved")
		w.ExpectEventCount(3, "DriftPreserved")
		w.ExpectEventCount(0, "DriftOverwritten")
		after := w.ListInventories()
		for name, inv := range before {
			if !maps.EqualFunc(inv.Entries, after[name].Entries, hasSameRecord) {
				t.Errorf("the entries of %s changed", name)
			}
		}
		if hold := after["apps-held"].Status.Hold; hold == "" || hold != before["apps-held"].Status.Hold {
			t.Errorf("the hold's token went from %q to %q", before["apps-held"].Status.Hold, hold)
		}
		if stored := w.CollectOutputs()["inventory vars"]; strings.Contains(stored, "CANARY") {
			t.Errorf("a field path still has the secret: %s", stored)
		}
		w.WaitForStatus("apps-suspended", inventory.Suspended)
		if actual := writes(w.RecordRequests(w.Restart)); len(actual) > 0 {
			t.Errorf("the second start wrote %q", actual)
		}

		// The migrated state works, as well as being there.
		w.Save(files{"apps/drift/all.yaml": documents(deployment("image: 'web:1'", "replicas: 3"), configMap("adopted", "k: git, more: git"), job("labels: {a: b}", "ttlSecondsAfterFinished: 1")),
			"vars/g.yaml": gadget("filled", "value: new, items: [{id: '${ID}', size: 1}]"), "apps/held/h-0.yaml": configMap("h-0", "k: next")})
		w.ExpectCommandOutput(1, "diff "+w.remote.Work, `"v" -> "next"`)
		w.Push(nil)
		w.WaitForField("gadget/filled", "spec.value", "new")
		w.ExpectField("gadget/filled", "spec.items[id=CANARY-id].size", "2")
		w.ExpectField("deployment/web", image, "web:hot")
		w.ExpectField("configmap/adopted", "data", `{"k":"theirs","more":"git"}`)
		w.ExpectField("configmap/s-0", "data.k", "v")
		w.ExpectField("job/migrate", "metadata.uid", absent)
		w.ExpectCommandOutput(0, "resume apps-suspended")
		w.WaitForField("configmap/s-0", "data.k", "later")
		w.Approve("apps-held")
		w.WaitUntil("the claim's deletion", func() bool { return w.Get("persistentvolumeclaim/held").GetDeletionTimestamp() != nil })
	})
}

// hasSameRecord compares what an upgrade must not change. It may mask a path of standing drift.
func hasSameRecord(a, b *inventory.Entry) bool {
	return a.UID == b.UID && a.Desired == b.Desired && (a.Removal == nil) == (b.Removal == nil) && slices.EqualFunc(a.Drift, b.Drift, func(x, y inventory.Drift) bool {
		return x.Since.Equal(y.Since) && x.Live == y.Live && x.Action == y.Action && x.Situation == y.Situation
	})
}

func TestCommitDuringAnUpgradeIsJudgedAsAnyOther(t *testing.T) {
	t.Parallel()
	forEachRelease(t, "syncs: [{path: a, namespace: $NS}, {path: b, namespace: $NS, prune: false}]", func(w *testEnv) {
		w.Deploy(merged(numbered("a", "a", 3), numbered("b", "b", 2), files{"a/job.yaml": job("", "ttlSecondsAfterFinished: 1")}))
		w.CompleteJob("job/migrate")
		w.RunKubectl("delete", "job", "migrate", "--cascade=background")
		w.Push(files{"b/b-0.yaml": gone})
		w.Stop()
		w.WipeCache()
		w.Push(files{"a/a-0.yaml": "", "a/a-1.yaml": gone, "a/job.yaml": job("labels: {a: b}", "ttlSecondsAfterFinished: 1")})

		w.UseCurrentBinary()
		w.config = twoSyncs
		w.ExpectWrites(w.Start, "delete configmaps/a-1")
		w.WaitForHolds(heldObjects{"ConfigMap/a-0": {inventory.InputEmptied}, "ConfigMap/b-0": {inventory.RenderShrank}})
	})
}

func TestRewindDuringAnUpgradeIsHeld(t *testing.T) {
	t.Parallel()
	forEachRelease(t, oneSync, func(w *testEnv) {
		w.Deploy(numbered("app", "base", 20))
		older := w.revision
		w.Push(numbered("app", "c", 11))
		w.Stop()
		w.RunGit("push", "--force", "origin", older+":main")
		w.revision = older
		w.UseCurrentBinary()
		w.Start()
		w.WaitForHolds(holdEach("c", 11, inventory.SourceRewound))
	})
}
