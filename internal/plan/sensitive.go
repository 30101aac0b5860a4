package plan

import (
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// IsSensitive reports whether none of the object's values may be shown.
func (o Object) IsSensitive() bool {
	return o.Desired.ID.GroupKind() == object.Secret || o.hasHiddenValues()
}

func (o Object) hasHiddenValues() bool {
	return o.Desired.HasSensitiveValues() || o.Entry != nil && o.Entry.Sensitive
}

// ListSecrets returns the values that no message about the object may show. live is the object as it was last seen.
func (o Object) ListSecrets(live object.Live) *redact.Secrets {
	secrets := new(redact.Secrets)
	if !o.IsSensitive() {
		return secrets
	}
	// An admission webhook also gets the stored object, and may quote the values that Git is replacing.
	secrets.Incomplete = live.UID != "" && live.JSON == nil
	secrets.Add(slices.Concat(o.Desired.SensitiveValues, o.Desired.SensitiveKeys)...)
	// A side that is absent decodes to nil.
	git, _ := object.Decode(o.Desired.JSON)
	stored, _ := object.Decode(live.JSON)
	if o.Desired.ID.GroupKind() == object.Secret {
		secrets.Add(object.ListScalars([]any{git["data"], stored["data"]})...)
	}
	if o.Entry != nil && o.Entry.Sensitive {
		secrets.Add(o.listEarlierValues(git, stored)...)
	}
	return secrets
}

// listEarlierValues returns what the last write put into the object and Git no longer has. Any of that may have been hidden.
func (o Object) listEarlierValues(git, live map[string]any) []string {
	baseline, _ := o.Entry.DecodeBaseline()
	tree, err := drift.NewTree(drift.CompareInput{ID: o.Desired.ID, Agent: o.Agent, Key: o.Key, Live: live, Baseline: baseline, Masker: o.newMasker(git, live)})
	if err != nil || baseline == nil {
		return object.ListScalars(live)
	}
	isKnown := map[string]bool{o.Agent: true, o.Sync: true}
	for _, value := range object.ListScalars(git) {
		isKnown[value] = true
	}
	return slices.DeleteFunc(tree.ListWrittenTexts(), func(value string) bool { return isKnown[value] })
}

// newMasker returns nil for an object whose paths can hold nothing sensitive.
func (o Object) newMasker(git, live map[string]any) *drift.PathMasker {
	if !o.hasHiddenValues() {
		return nil
	}
	var storedPaths []byte
	if o.Entry != nil {
		storedPaths = slices.Concat(o.Entry.Fields, object.Encode(o.Entry.Drift))
	}
	return drift.NewPathMasker(o.Key, o.Desired, git, live, string(storedPaths))
}

// remaskDrift returns records with their paths as masker prints them now, so that they match new findings.
func remaskDrift(records []inventory.Drift, masker *drift.PathMasker) []inventory.Drift {
	records = slices.Clone(records)
	for i := range records {
		records[i].Path = masker.Remask(records[i].Path)
	}
	slices.SortFunc(records, func(a, b inventory.Drift) int { return strings.Compare(a.Path, b.Path) })
	return records
}
