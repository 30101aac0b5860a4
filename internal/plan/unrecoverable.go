package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

func hasDataSections(id object.ID) bool {
	return id.GroupKind() == object.Secret || id.GroupKind() == object.ConfigMap
}

// mayHaveForeignData reports whether live can have content that Git never had. It does not need live.JSON.
func mayHaveForeignData(entry *inventory.Entry, live object.Live) bool {
	return (hasDataSections(live.ID) || live.HasController) && (entry.Live != live.Fingerprint || entry.Adopted)
}

// FindUnrecoverableData returns the hold for an object whose content Git cannot restore: a Secret or
// a ConfigMap with data from elsewhere, or an adopted object of which Git declared the smaller part.
func (o Object) FindUnrecoverableData(live object.Live) (inventory.Hold, error) {
	if IsGuardedKind(live.ID) || !mayHaveForeignData(o.Entry, live) {
		return inventory.Hold{}, nil
	}
	content, err := object.Decode(live.JSON)
	if err != nil {
		return inventory.Hold{}, err
	}
	baseline, err := o.Entry.DecodeBaseline()
	if err != nil {
		return inventory.Hold{}, err
	}
	tree, err := drift.NewTree(drift.CompareInput{ID: live.ID, Agent: o.Agent, Key: o.Key, Live: content, Baseline: baseline, Masker: o.newMasker(nil, content)})
	if err != nil {
		return inventory.Hold{}, err
	}
	if !hasDataSections(live.ID) {
		if ownedCount, foreignCount := tree.CountFields(); foreignCount > ownedCount && (o.Entry.Adopted || tree.HasInheritedFields()) {
			return inventory.DataNotInGit.WithCause(fmt.Sprintf("it was adopted, and Git never had %d of its %d fields", foreignCount, foreignCount+ownedCount)), nil
		}
		return inventory.Hold{}, nil
	}
	if content["type"] == string(corev1.SecretTypeServiceAccountToken) {
		// The control plane issues a token for any Secret of this type.
		return inventory.Hold{}, nil
	}
	var paths []string
	for _, foreign := range slices.Concat(tree.ListForeignKeys("data"), tree.ListForeignKeys("binaryData")) {
		if !o.isHotfix(live.ID, foreign) {
			paths = append(paths, foreign.Path.String())
		}
	}
	if slices.Sort(paths); len(paths) == 0 {
		return inventory.Hold{}, nil
	}
	return inventory.DataNotInGit.WithCause(joinNames(paths)), nil
}

// isHotfix reports whether a person changed a setting that the agent had written. Such an edit ends with its ConfigMap.
func (o Object) isHotfix(id object.ID, foreign drift.ForeignField) bool {
	predatesAdoption := slices.ContainsFunc(o.Entry.Drift, func(record inventory.Drift) bool {
		return record.Path == foreign.Path.String() && record.Situation == policy.OnCreate
	})
	return id.GroupKind() == object.ConfigMap && foreign.Declared && !predatesAdoption && !o.Entry.Skipped &&
		foreign.Manager != "" && policy.ClassifyManager(foreign.Manager) == policy.Hand
}
