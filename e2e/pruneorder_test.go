package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

func inWave(number string) string { return "annotations: {trueup.dev/wave: '" + number + "'}" }

func newOperator() string {
	return documents(manifest("v1", "ServiceAccount", "operator", "", ""), secret("operator", "k: v"), deployment("image: operator", "replicas: 0"))
}

var operatorRefs = []string{"serviceaccount/operator", "secret/operator", "deployment/web"}

// ExpectOperatorOutlivesFinalizer removes an operator and the Gadget g in one commit, and checks that the operator goes last.
func (w *testEnv) ExpectOperatorOutlivesFinalizer(removal files) {
	w.t.Helper()
	w.Patch("operator", "gadget/g", "metadata: {finalizers: [example.com/cleanup]}")
	w.Push(removal)
	w.WaitUntil("the Gadget's deletion to begin", func() bool { return w.Get("gadget/g").GetDeletionTimestamp() != nil })
	w.ExpectWrites(w.Restart)
	w.ExpectObjects(operatorRefs...)
	w.Patch("operator", "gadget/g", "metadata: {finalizers: null}")
	w.WaitForDeletion(operatorRefs...)
	w.ExpectNeverHeld()
}

func TestOperatorOutlivesItsCustomResources(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, dir, metadata string }{
		"with waves":          {twoSyncs, "a", inWave("1")},
		"without waves":       {twoSyncs, "a", ""},
		"in another sync":     {twoSyncs, "b", ""},
		"in a dependent sync": {"syncs: [{path: a, namespace: $NS}, {path: b, namespace: $NS, dependsOn: [a]}]", "b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			declared := files{"a/operator.yaml": documents(gadgetCRD, newOperator()), c.dir + "/g.yaml": manifest("$NS.example.com/v1", "Gadget", "g", c.metadata, "")}
			w := newDeployedEnv(t, controlled, c.config, merged(declared, numbered("a", "a", 1), numbered("b", "b", 1)))
			w.ExpectOperatorOutlivesFinalizer(removed(declared))
		})
	}
}

func TestWavesArePrunedInReverse(t *testing.T) {
	t.Parallel()
	newConfigMap := func(name, metadata string) string { return manifest("v1", "ConfigMap", name, metadata, "") }
	declared := files{"app/all.yaml": documents(
		newConfigMap("minus-one", inWave("-1")), newConfigMap("zero", ""), newConfigMap("two", "annotations: {argocd.argoproj.io/sync-wave: '2'}"),
		newConfigMap("ten", inWave("10")), newConfigMap("last", "annotations: {trueup.dev/wave: '20', argocd.argoproj.io/sync-options: PruneLast=true}"),
	)}
	w := newDeployedEnv(t, plain, oneSync, merged(declared, numbered("app", "c", 2)))
	w.Patch("operator", "configmap/two", "metadata: {finalizers: [example.com/slow]}")
	w.Push(removed(declared))
	w.WaitForStatus("app", inventory.Progressing)
	w.ExpectCommandOutput(0, "status", "$NS/minus-one")
	w.ExpectObjects("configmap/zero", "configmap/minus-one", "configmap/last")
	w.Patch("operator", "configmap/two", "metadata: {finalizers: null}")
	w.ExpectAllSynced()

	deletions := slices.DeleteFunc(w.filterObjectRequests(w.ListRequests()), func(r sandbox.Request) bool { return r.Verb != "delete" })
	if actual, expected := strings.Join(writes(deletions), " "), "delete configmaps/ten delete configmaps/two delete configmaps/zero delete configmaps/minus-one delete configmaps/last"; actual != expected {
		t.Errorf("the deletions were %q, expected %q", actual, expected)
	}
}

func TestHeldCustomResourceKeepsItsOperatorButNotLaterRemovals(t *testing.T) {
	t.Parallel()
	declared := files{"app/all.yaml": documents(newOperator(), gadget("g", ""))}
	w := newDeployedEnv(t, plain, oneSync, merged(declared, numbered("app", "c", 2), files{"app/crd.yaml": gadgetCRD}))
	w.Create(claim("data", w.GetOwnerMetadata("gadget/g")))
	w.Push(removed(declared))
	w.ExpectDurableHolds(heldObjects{"Gadget/g": {inventory.CascadesToData}})
	w.Push(files{"app/c-0.yaml": gone})
	w.WaitForDeletion("configmap/c-0")
	w.ExpectObjects(operatorRefs...)
	expectText(t, w.Approve("app"), "ServiceAccount "+w.ns+"/operator")
	w.WaitForDeletion(operatorRefs...)
}

func TestOperatorWaitsForAnEarlierCommitsCustomResource(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("b", "b", 1), files{"a/crd.yaml": gadgetCRD, "a/operator.yaml": newOperator(), "b/g.yaml": gadget("g", "")}))
	w.Patch("operator", "gadget/g", "metadata: {finalizers: [example.com/cleanup]}")
	w.Push(files{"b/g.yaml": gone})
	w.ExpectOperatorOutlivesFinalizer(files{"a/operator.yaml": gone})
}

func TestClaimThatIsInUseDoesNotBlockItsWorkload(t *testing.T) {
	t.Parallel()
	declared := files{"app/all.yaml": documents(configMap("workload", ""), claim("data", "annotations: {trueup.dev/wave: '1', trueup.dev/prune: 'true'}"))}
	w := newDeployedEnv(t, plain, oneSync, merged(declared, numbered("app", "c", 1)))
	w.Push(removed(declared))
	// With no controller, the claim keeps its finalizer, as it does while a Pod uses it.
	w.WaitForDeletion("configmap/workload")
}
