package plan

import (
	"slices"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// ExplainIrreplaceable says why an object is never deleted for a change, whatever it asks for.
func ExplainIrreplaceable(live object.Live) string {
	if IsGuardedKind(live.ID) {
		return "an immutable field has changed, and Trueup never replaces a volume, its claim or snapshot, a Namespace or a CRD; undo the change, or give it a new name"
	}
	return ""
}

// ListReplacementFindings returns a step's findings as they turn out if the object is created anew.
func ListReplacementFindings(findings []Finding) []Finding {
	lost := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Action == policy.Ignore })
	for i, f := range lost {
		if f.isPreserved() {
			lost[i].Action, lost[i].Override, lost[i].BackingOff = policy.Overwrite, OverrideObjectReplaced, false
		}
	}
	return lost
}
