package agent

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// Faults returns what the daemon would refuse in some renders, before it asked the cluster anything.
func Faults(config settings.Config, syncs []Rendered) []string {
	faults, ledger := []string{}, plan.NewOwnershipIndex()
	for _, r := range syncs {
		ledger.Declare(r.Sync, r.Objects, r.entry.Mode == sync.Observe)
	}
	for _, r := range syncs {
		if r.Err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", r.Sync, r.Err))
		}
		for _, dispute := range ledger.Assign(r.Sync, func(string) plan.Activity { return plan.Idle }).Conflicts {
			faults = append(faults, fmt.Sprintf("%s: %s: %v", r.Sync, dispute.Desired, dispute.Err))
		}
		for _, d := range r.Objects {
			if err := cluster.CheckNamespaceAllowed(config.Namespaces, d.ID.Namespace != "", d.ID.Namespace); err != nil {
				faults = append(faults, fmt.Sprintf("%s: %s: %v", r.Sync, d, err))
			}
		}
	}
	return faults
}

// Doubts returns what is valid in some renders, but most likely not meant.
func Doubts(config settings.Config, syncs []Rendered) []string {
	doubts := []string{}
	for _, r := range syncs {
		if len(r.Objects) == 0 {
			doubts = append(doubts, fmt.Sprintf("%s: %s renders nothing, so deletions in it would be held", r.Sync, r.Dir))
		}
	}
	subjects := func(yield func(policy.Subject, map[string]any) bool) {
		for _, r := range syncs {
			for _, d := range r.Objects {
				content, _ := object.Decode(d.JSON)
				labels := (&unstructured.Unstructured{Object: content}).GetLabels()
				if !yield(policy.Subject{ID: d.ID, Sync: r.Sync, Dir: r.Dir, File: d.File, Labels: labels}, content) {
					return
				}
			}
		}
	}
	return append(doubts, config.Policy.ListUnmatchedRules(subjects)...)
}
