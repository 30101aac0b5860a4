package plan

import (
	"maps"
	"slices"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// EntryUpdate is what to remember and to tell after a step.
type EntryUpdate struct {
	Entry *inventory.Entry
	Memo  Memo
	// NewFindings are the findings to report.
	NewFindings []Finding
}

// BuildEntry records how a step ended. live is the server's answer if wrote, and
// else the object as it was found. A plain create or update is the zero Step.
func (o Object) BuildEntry(step ObjectPlan, live object.Live, wrote bool) (EntryUpdate, error) {
	settled := EntryUpdate{Entry: o.entry(), Memo: Memo{Desired: o.Desired.Digest, Live: live.Fingerprint, RequeueAt: step.wakeAt}}
	entry := settled.Entry
	git, err := o.BuildContent()
	if err != nil {
		return EntryUpdate{}, err
	}
	content, err := object.Decode(live.JSON)
	if err != nil {
		return EntryUpdate{}, err
	}
	if wrote {
		step = step.withoutServerRemovals(content)
	}
	entry.Drift = step.standing
	settled.NewFindings = slices.DeleteFunc(slices.Clone(step.Findings), func(f Finding) bool { return !f.New })
	if step.Blocked || step.StoreFirst {
		if len(step.standing) > 0 {
			entry.Live = ""
		}
		return settled, nil
	}

	tree, err := drift.NewTree(drift.CompareInput{ID: o.Desired.ID, Agent: o.Agent, Key: o.Key, Git: git, Live: content, Baseline: step.expected, Masker: o.newExpectedMasker(git, content, step)})
	if err != nil {
		return EntryUpdate{}, err
	}
	settled.Memo.Simple = len(step.standing) == 0 && tree.IsSoleOwner()
	if !wrote {
		// The baseline stands, and so does the fingerprint, unless drift has ended.
		// Storing each harmless change would turn it into a write.
		if len(step.standing) > 0 || len(step.Resolved) > 0 {
			entry.Live = ""
		}
		if len(step.Resolved) == 0 {
			return settled, nil
		}
	}

	baseline := tree.BuildBaseline()
	maps.Copy(baseline, step.expected)
	entry.UID, entry.Desired, entry.Fields, entry.Live = live.UID, o.Desired.Digest, object.Encode(baseline), ""
	isSameObject := o.Entry != nil && o.Entry.UID == live.UID
	entry.Sensitive, entry.Succeeded = o.Desired.HasSensitiveValues(), entry.Succeeded && isSameObject
	entry.Adopted = step.Adoption != nil || entry.Adopted && isSameObject
	entry.Mutated, entry.JobSpec, entry.Skipped = tree.ListMutated(false), o.Desired.JobSpec, false
	if settled.Memo.Simple && tree.IsPristine() {
		entry.Live = live.Fingerprint
	}
	settled.NewFindings = append(settled.NewFindings, o.listEffectiveOverwrites(step, content)...)
	return settled, nil
}

// newExpectedMasker also resolves the placeholders in the step's part of the new baseline.
func (o Object) newExpectedMasker(git, live map[string]any, step ObjectPlan) *drift.PathMasker {
	if !o.hasHiddenValues() {
		return nil
	}
	return drift.NewPathMasker(o.Key, o.Desired, git, live, string(object.Encode(step.expected)))
}

// BuildUnwrittenEntry records that Git's object needs no write: it is an expired Job, or its apply policy forbids one.
func (o Object) BuildUnwrittenEntry() *inventory.Entry {
	entry := o.entry()
	entry.Desired, entry.Drift = o.Desired.Digest, nil
	if o.IsExpired() {
		entry.JobSpec = o.Desired.JobSpec
	}
	entry.Skipped = o.Desired.Marks.ApplyPolicy != object.ApplyAlways
	return entry
}

// withoutServerRemovals accounts for additions that the server itself removed with
// the write, as it does a Service's node ports when its type changes back.
func (s ObjectPlan) withoutServerRemovals(answer map[string]any) ObjectPlan {
	s.Findings = slices.Clone(s.Findings)
	for i, f := range s.Findings {
		if _, stays := field.Get(answer, f.Path); !stays && f.Type == drift.Added && f.Action == policy.Preserve {
			s.Findings[i].Action, s.Findings[i].Override, s.Findings[i].New = policy.Overwrite, OverrideExclusiveField, false
			s.standing = slices.DeleteFunc(slices.Clone(s.standing), func(record inventory.Drift) bool { return record.Path == f.Path.String() })
		}
	}
	return s
}

// listEffectiveOverwrites returns the overwrites that took. A difference that survives one
// is the work of a webhook or a default, and has joined the baseline.
func (o Object) listEffectiveOverwrites(step ObjectPlan, answer map[string]any) []Finding {
	return slices.DeleteFunc(slices.Clone(step.Findings), func(f Finding) bool {
		return f.isPreserved() || o.Key.DigestValue(field.Get(answer, f.Path)) == f.LiveDigest
	})
}

// NewDeletionFinding is the finding for an object that had to be created again.
func NewDeletionFinding() Finding {
	return Finding{
		Type: drift.Deleted, Manager: policy.UnknownManager,
		Situation: policy.OnUpdate,
		Action:    policy.Overwrite,
	}
}
