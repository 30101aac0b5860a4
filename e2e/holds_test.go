package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// heldObjects maps "Kind/name" to the reasons of its holds.
type heldObjects map[string][]inventory.HoldReason

// GetHolds returns the holds in every stored inventory, and the causes that they name.
func (w *testEnv) GetHolds() (held heldObjects, causes string) {
	w.t.Helper()
	held = heldObjects{}
	for _, inv := range w.ListInventories() {
		for id, entry := range inv.Entries {
			for _, hold := range entry.GetHolds() {
				key := id.Kind + "/" + strings.ReplaceAll(id.Name, w.ns, "$NS")
				held[key], causes = append(held[key], hold.Reason), causes+hold.Cause+"\n"
			}
		}
	}
	return held, causes
}

// WaitForHolds waits until exactly the expected objects are held, for exactly those reasons, with causes that name each of names.
func (w *testEnv) WaitForHolds(expected heldObjects, names ...string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if actual, causes := w.GetHolds(); !maps.EqualFunc(actual, expected, slices.Equal) || !w.containsAll(causes, names) {
			return fmt.Sprintf("the holds are %v with the causes %q, expected %v naming %q", actual, causes, expected, names)
		}
		return ""
	})
}

// ExpectDurableHolds is WaitForHolds, and then checks that a restart writes to no object and keeps the holds.
func (w *testEnv) ExpectDurableHolds(expected heldObjects, names ...string) {
	w.t.Helper()
	w.WaitForHolds(expected, names...)
	w.ExpectWrites(w.Restart)
	w.WaitForHolds(expected, names...)
}

// ExpectNeverHeld fails if the agent has reported any hold.
func (w *testEnv) ExpectNeverHeld() {
	w.t.Helper()
	w.ExpectAllSynced()
	w.ExpectEventCount(0, "PruneHeld")
	if strings.Contains(w.ReadLog(), "msg=PruneHeld") {
		w.t.Error("the agent held a deletion")
	}
}

// holdEach returns the same reason for count ConfigMaps, as numbered names them.
func holdEach(prefix string, count int, reason inventory.HoldReason) heldObjects {
	held := heldObjects{}
	for i := range count {
		held[fmt.Sprintf("ConfigMap/%s-%d", prefix, i)] = []inventory.HoldReason{reason}
	}
	return held
}

// GetOwnerMetadata returns the metadata that makes an object a dependent of the one at ref.
func (w *testEnv) GetOwnerMetadata(ref string) string {
	w.t.Helper()
	owner := w.Get(ref)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

// newStatefulSet has one claim template, data. It takes more of its metadata and of its spec.
func newStatefulSet(name, metadata, spec string) string {
	return manifest("apps/v1", "StatefulSet", name, metadata, fmt.Sprintf(`spec: {podManagementPolicy: Parallel, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], %s}`, name, spec))
}

func newService(name, metadata string) string {
	return manifest("v1", "Service", name, metadata, "spec: {clusterIP: None}")
}

// WaitForObjects waits until objects exist.
func (w *testEnv) WaitForObjects(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		w.WaitUntil(ref+" to exist", func() bool { return w.Get(ref) != nil })
	}
}

const (
	deleteClaims = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	keepMark     = "annotations: {trueup.dev/prune: 'false'}"
)
