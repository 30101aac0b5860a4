package report

import (
	"fmt"
	"testing"
)

// Users filter events by these reasons.
func TestEventReasonsAreStable(t *testing.T) {
	actual := fmt.Sprint([]reason{
		driftOverwritten, driftPreserved, driftConflict, driftResolved, driftFight, driftDetected,
		suspended, resumed, adopted, synced, syncFailed, pruned, pruneHeld, pruneSkipped, configRejected,
	})
	const expected = "[DriftOverwritten DriftPreserved DriftConflict DriftResolved DriftFight DriftDetected " +
		"Suspended Resumed Adopted Synced SyncFailed Pruned PruneHeld PruneSkipped ConfigRejected]"
	if actual != expected {
		t.Errorf("the reasons are %s, expected %s", actual, expected)
	}
}
