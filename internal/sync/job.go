package sync

import (
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
)

// Validation is what to do with a field that the schema lacks.
type Validation string

// The levels of validation.
const (
	Strict Validation = "strict"
	Warn   Validation = "warn"
	Ignore Validation = "ignore"
)

// Mode is whether a sync writes.
type Mode string

// The modes.
const (
	Apply   Mode = "apply"
	Observe Mode = "observe"
)

// Request is the input of one pass.
type Request struct {
	// View is the cluster as the sync's ServiceAccount sees it, or else the agent.
	View                 cluster.View
	Source, Pattern, Dir string
	Policy               *policy.Policy
	Validation           Validation
	// Wait is what its dependencies lack; Timeout, how long its objects may take to be healthy.
	Wait    Wait
	Timeout time.Duration
	// Needed is whether another sync depends on this one.
	Needed bool
	Mode   Mode
	Prune  bool
	// Dormant marks a sync that is no longer configured. It only hands objects over.
	Dormant bool
	// Ended marks a sync whose inventory goes once it is empty.
	Ended bool

	Assignment plan.Assignment
	// Unvetted are declared, but kept out of Assignment until the ServiceAccount is known to have a right to them.
	Unvetted []object.Desired
	// Render describes the render that Assignment comes from, if there is one.
	Render *inventory.Render
	// RenderErr is why a newer revision has no good render.
	RenderErr error
	// Doubt is why the render cannot be trusted to say what has left Git.
	Doubt inventory.Hold
	// EmptyRenderErr is the fault to report if the sync has no objects at all.
	EmptyRenderErr error
	// Offline is whether the source has not been reached since the start. The
	// render is then the last good one, and says nothing about the status.
	Offline bool
	// Plain are the directories that were read as plain manifests.
	Plain []string
	// WasBuilt is whether a new sync's directory may be one that was built, under another name.
	WasBuilt bool
	// Push stands for the change of revision that is being worked on.
	Push object.Digest

	// Settled is whether every sync has rendered the push and tried to apply it.
	Settled bool
	// PruneAwaits is what must happen before anything is pruned, and PruneSoon whether time alone brings it.
	PruneAwaits string
	PruneSoon   bool
	Assessment  *plan.PruneAssessment
	Siblings    []plan.Sibling
	// UnavailableSource names another source that cannot be polled, to which an object may have moved.
	UnavailableSource string
	// ForeignFinalizers are the other syncs' Result.Finalizers.
	ForeignFinalizers []plan.PendingFinalizer
	// Upgrade is nil unless the inventory's render came from another build of Trueup.
	Upgrade *plan.Upgrade
	// LostJobs are the entries of expiring Jobs that a lost inventory had. HasJobRecords is false if those are lost too.
	LostJobs      map[object.ID]*inventory.Entry
	HasJobRecords bool
	Orphans       []object.Live
	Approval      object.Digest
	// Suspensions are those in force that bear on the sync.
	Suspensions []inventory.Suspension
	// Suspended are the syncs that are suspended by name, which may share objects with this one.
	Suspended []string
	Reclaims  map[object.ID][]inventory.Drift

	// Reconsider are objects to look at again although they have not changed.
	Reconsider []object.ID
	// NewRules is whether every difference must be judged again.
	NewRules bool
	// Retry tries again at once what lacked a namespace or a kind.
	Retry bool
	// InventoryTouched is whether someone else has changed the stored inventory.
	InventoryTouched bool
}

// Result is the output of one pass.
type Result struct {
	// Inventory holds the new status. Reference points at where it is stored.
	Inventory inventory.Inventory
	Reference object.Reference
	Before    inventory.Status
	// Stored is whether Inventory is what the cluster holds; Closed, whether it was deleted.
	Stored, Closed bool

	Outcomes []Outcome
	// Previews replace Outcomes in a dry run.
	Previews []ObjectPreview
	Pruned   []object.ID
	Released []Released
	// Problems holds one line for each thing that failed.
	Problems []string
	// Accepted is whether the pass took on other objects than the inventory had.
	Accepted bool
	// Incomplete is whether a declared object is still waiting for something.
	Incomplete bool
	// Unapplied is whether a change in Git has not reached the cluster, for any reason.
	Unapplied bool
	// Departing is whether objects have yet to be pruned or handed over.
	Departing bool

	// Creates are the declared objects that do not exist yet.
	Creates plan.PendingCreates
	// Finalizers are removed objects that still need their controller.
	Finalizers []plan.PendingFinalizer
	// HasBlockedDeletions is whether a deletion waits for another. AwaitedFinalizer describes one in another sync.
	HasBlockedDeletions bool
	AwaitedFinalizer    string

	ApplyTime, PruneTime time.Duration

	// RequeueAt, if set, is when the sync has something to do again.
	RequeueAt time.Time
	// Again asks for another pass at once.
	Again bool
	// Retryable is whether something failed that has not been tried much yet.
	Retryable bool
	// PrerequisiteMissing is whether an object needs a namespace or a kind that is not there.
	PrerequisiteMissing bool
	// PrerequisiteApplied is whether a Namespace or a CRD was written.
	PrerequisiteApplied bool
	// Rescope is whether a kind turned out to have another scope than was assumed.
	Rescope bool
	// Waited is what kept a change in Git from being applied.
	Waited Wait
	// Cleared are where the ServiceAccount turned out to have the right to write.
	Cleared []AccessScope
	// Recovered is whether an inventory seems to have been lost.
	Recovered bool
}

// Change is what a write did to an object on Git's behalf.
type Change string

// The changes. A write that only repairs drift is none of them.
const (
	Created  Change = "created"
	Updated  Change = "updated"
	Adopted  Change = "adopted"
	Replaced Change = "replaced"
)

// Outcome is what there is to tell about one object.
type Outcome struct {
	Object object.Reference
	File   string
	Change Change

	Findings []plan.Finding
	Resolved []inventory.Drift
	Fights   []Fight
	Adoption *plan.Adoption
	Warnings []string
}

// Fight is an overwrite that is one of too many.
type Fight struct {
	plan.RepeatedOverwrite
	Finding plan.Finding
}

// Released is an object that left Git and was left running.
type Released struct {
	ID  object.ID
	Why string
}
