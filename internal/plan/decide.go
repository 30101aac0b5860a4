package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// ObjectInput is an object that exists, and all that bears on what to do with it.
type ObjectInput struct {
	Object
	Live   object.Live
	Policy *policy.Policy
	// ServedVersions are the versions of the kind that the server has.
	ServedVersions []string
	Backoff        OverwriteBackoff
	Now            time.Time
	Pause          Pause
	// Reclaimed is the standing drift over which Git is to win.
	Reclaimed []inventory.Drift

	// The rest is asked for by Step.Needs, as it costs requests.
	Autoscaled     *bool
	DryRun         []byte
	DryRunRejected bool
	// Evict is one of ObjectPlan.UndeclaredSiblings to remove, after the server refused the write.
	Evict field.Path
	// Rejected is whether the server has refused the write for good.
	Rejected bool
}

// Need is something that Decide must be told before it can decide.
type Need int

// The needs.
const (
	NeedNothing Need = iota
	NeedAutoscaled
	NeedDryRun
)

// ObjectPlan is what to do with one object.
type ObjectPlan struct {
	Needs Need

	// ManagedFields, if set, replaces managedFields before Body is applied.
	ManagedFields []any
	// Body is what to apply, or nil if the object is not to be written.
	Body map[string]any
	// Removes are the fields that the write takes away.
	Removes []field.Path
	// CollectionsToClear are set to their empty values in Body by a patch, once Body is applied.
	CollectionsToClear []field.Path
	// UndeclaredSiblings may be what makes the server refuse Body.
	UndeclaredSiblings []field.Path

	Findings []Finding
	Resolved []inventory.Drift
	// Blocked is whether a conflict or a pause forbids the write; Pending, whether the pause holds one back.
	Blocked, Pending bool
	// StoreFirst is whether the write must wait until the standing drift is stored.
	StoreFirst bool
	// Adoption is set if Body takes charge of the object.
	Adoption *Adoption

	standing []inventory.Drift
	expected drift.Baseline
	wakeAt   time.Time
}

// Adoption is what an earlier tool leaves behind.
type Adoption struct {
	Inherited []field.Path
}

// Decide compares an object field by field, and applies the policy.
func Decide(c ObjectInput) (ObjectPlan, error) {
	if c.Live.Agent != c.Agent && c.Live.Applied {
		return ObjectPlan{}, fmt.Errorf("the agent %q manages it, and so would %q; take it out of one repository, or remove its %s label to hand it over",
			c.Live.Agent, c.Agent, object.AgentLabel)
	}
	d, err := newDecision(c)
	if err != nil {
		return ObjectPlan{}, err
	}
	if need := d.need(); need != NeedNothing {
		return ObjectPlan{Needs: need}, nil
	}
	if err := d.evaluatePolicy(); err != nil {
		return ObjectPlan{}, err
	}
	d.recordDrift()
	return d.ObjectPlan, d.planWrite()
}

type decision struct {
	ObjectInput
	ObjectPlan
	git        map[string]any
	tree       *drift.Tree
	comparison drift.Comparison
	// takeover is whether someone else made this object; adopting, whether that is news.
	takeover, adopting bool
}

func newDecision(c ObjectInput) (*decision, error) {
	d := &decision{ObjectInput: c}
	d.takeover = !c.Live.IsManagedBy(c.Agent) && (!c.IsWritten() || c.Entry.UID != c.Live.UID)
	// `kubectl replace --force` makes a new object, but is still an edit of ours.
	d.adopting = d.takeover && (!c.IsWritten() || c.Live.Agent != c.Agent)

	sides := drift.CompareInput{
		ID: c.Desired.ID, Agent: c.Agent, Key: c.Key,
		GitChanged: c.gitChanged(c.Live), DryRunRejected: c.DryRunRejected,
	}
	var err error
	if sides.Git, err = c.BuildContent(); err != nil {
		return nil, err
	}
	if sides.Live, err = object.Decode(c.Live.JSON); err != nil {
		return nil, err
	}
	if c.DryRun != nil {
		if sides.DryRun, err = object.Decode(c.DryRun); err != nil {
			return nil, err
		}
	}
	if sides.Masker = c.newMasker(sides.Git, sides.Live); sides.Masker != nil && c.Entry != nil {
		d.Entry = c.entry()
		d.Entry.Drift = remaskDrift(c.Entry.Drift, sides.Masker)
	}
	if sides.Baseline, err = d.baseline(); err != nil {
		return nil, err
	}
	sides.Additions = d.additions()
	if d.tree, err = drift.NewTree(sides); err != nil {
		return nil, err
	}
	d.git, d.comparison = sides.Git, d.tree.Compare(d.takeover)
	d.comparison.Differences = slices.DeleteFunc(d.comparison.Differences, d.isOnlyNewMetadata)
	return d, nil
}

func (d *decision) baseline() (drift.Baseline, error) {
	switch {
	case d.adopting || d.Entry == nil:
		return nil, nil
	case !d.IsWritten() && d.Entry.Desired != "" && d.Entry.Desired != d.Desired.Digest && len(d.Entry.Drift) == 0:
		// We created it from an older commit and crashed: what it lacks is new in Git.
		return drift.Baseline{}, nil
	default:
		return d.Entry.DecodeBaseline()
	}
}

func (d *decision) additions() map[string]string {
	additions := map[string]string{}
	if d.IsWritten() && d.Entry.UID == d.Live.UID {
		for _, record := range d.Entry.Drift {
			if record.Type == drift.Added && record.Git == object.Absent {
				additions[record.Path] = record.Manager
			}
		}
	}
	return additions
}

// To add a label or an annotation restarts nothing, so it does not stand in
// the way of adoption.
func (d *decision) isOnlyNewMetadata(diff drift.Difference) bool {
	return d.adopting && (isOwnLabel(diff.Path) || diff.Type == drift.Removed && diff.Path[0].Name == "metadata")
}

func isOwnLabel(path field.Path) bool {
	return path.IsWithin(field.NewPath("metadata", "labels", object.AgentLabel)) ||
		path.IsWithin(field.NewPath("metadata", "labels", object.SyncLabel))
}

func isReplicas(path field.Path) bool {
	return path.String() == replicasPath
}

func (d *decision) need() Need {
	differences := d.comparison.Differences
	aboutReplicas := slices.ContainsFunc(d.comparison.Dropped, isReplicas) ||
		slices.ContainsFunc(differences, func(diff drift.Difference) bool { return isReplicas(diff.Path) })
	if aboutReplicas && d.Autoscaled == nil {
		return NeedAutoscaled
	}
	unsure := slices.ContainsFunc(differences, func(diff drift.Difference) bool {
		prior, _ := d.findPriorDrift(diff.Path)
		return diff.NeedsDryRun && (d.adopting || prior.Git != diff.GitDigest || prior.Action == policy.Fail || prior.Action == policy.Detect || len(d.Entry.Fields) == 0)
	})
	if (unsure || d.awaitsWrite()) && d.DryRun == nil && !d.DryRunRejected {
		return NeedDryRun
	}
	return NeedNothing
}

func (d *decision) isAutoscaled() bool {
	return d.Autoscaled != nil && *d.Autoscaled
}

func (d *decision) buildSubject() policy.Subject {
	git := unstructured.Unstructured{Object: d.git}
	return policy.Subject{
		ID: d.Desired.ID, Sync: d.Sync, Dir: d.Dir, File: d.Desired.File,
		Labels: git.GetLabels(), Annotations: git.GetAnnotations(), Autoscaled: d.isAutoscaled(),
	}
}
