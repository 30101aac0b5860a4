// Package sync carries plans out: it applies, prunes and keeps the inventory.
// It decides nothing that package plan can decide, and reports nothing.
package sync

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// Env is what all the syncs of one agent share.
type Env struct {
	Self        plan.Self
	Key         object.Key
	Autoscalers *cluster.Autoscalers
	Ownership   *plan.OwnershipIndex
	// DryRun is nil unless nothing is to be written.
	DryRun *DryRunState
}

// ClassifyDependent returns why an object must not be deleted along with its owner or its namespace.
func (e Env) ClassifyDependent(id object.ID, meta metav1.ObjectMeta) object.Protection {
	return e.Self.ClassifyDependent(id, meta, e.Ownership.IsKept(id))
}

// Reconciler makes the passes of one sync, one at a time.
type Reconciler struct {
	Env
	record *inventory.Record
	// inventory may be ahead of the record, if a save failed.
	inventory inventory.Inventory
	memory    map[object.ID]*objectState
	// untold are outcomes whose standing drift is not stored yet.
	untold  []Outcome
	denials denials
	// inForce are the objects as the last pass went by them, in order.
	inForce []object.Desired
	// wasUnready are those that it only looked at, because of a wait.
	wasUnready map[object.ID]bool
	// setbacks counts the passes in a row that could not be completed.
	setbacks int
}

// New returns the syncer of the sync whose inventory a record holds.
func New(env Env, record *inventory.Record) *Reconciler {
	s := &Reconciler{Env: env, record: record, memory: map[object.ID]*objectState{}}
	s.load()
	return s
}

func (s *Reconciler) load() {
	s.inventory = s.record.Inventory().Clone()
	s.inventory.Rekey(s.Key.ID())
}

// Inventory returns the inventory as the last pass left it.
func (s *Reconciler) Inventory() inventory.Inventory { return s.inventory }

// Record returns the stored form of the inventory, to look at between passes.
func (s *Reconciler) Record() *inventory.Record { return s.record }

// pass is one run of Sync.
type pass struct {
	*Reconciler
	cluster.View
	job Request
	// stop ends when no more work may be started.
	stop   context.Context //nolint:containedctx // It ends with the pass.
	began  time.Time
	result Result
	// reserved are the entries that this pass wrote ahead; returned, those that had left Git.
	reserved, returned map[object.ID]bool
	// kinds are the watches of the declared objects, once the pass has got to applying.
	kinds   map[watch]watchedKind
	unready map[object.ID]bool
	// ordered is whether anything waits for the sync's objects.
	ordered bool
	// disposed are the departures that this pass was free to deal with.
	disposed map[object.ID]bool
}

// grace is how long a pass that is told to stop has to finish its requests and store what they did.
const grace = 8 * time.Second

// Reconcile brings the cluster to what the job declares, as far as it can now.
func (s *Reconciler) Reconcile(stop context.Context, job Request) Result {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	defer context.AfterFunc(stop, func() { time.AfterFunc(grace, cancel) })()

	p := &pass{Reconciler: s, View: job.View, job: job, stop: stop, began: time.Now()}
	p.reserved, p.returned, p.disposed = map[object.ID]bool{}, map[object.ID]bool{}, map[object.ID]bool{}
	p.result.Before = s.inventory.Status
	s.inventory = s.inventory.Clone()
	return p.conclude(ctx, p.run(ctx))
}

func (p *pass) run(ctx context.Context) error {
	if err := p.open(ctx); err != nil {
		return err
	}
	p.checkWriteAccess(ctx)
	if p.job.Dormant {
		p.withdrawHolds()
	}
	approved := p.takeApproval()
	p.exchangeEntries()
	p.markDepartures()
	if len(p.result.Cleared) > 0 {
		return errStartOver
	}

	if !p.applyingHeld() {
		p.acceptRender()
		// Record before creating: an entry with no object is harmless after a
		// crash, but an object with no entry would never be pruned.
		if p.reserve(ctx) || approved || len(p.job.Assignment.Incoming) > 0 || p.unsavedReservations() {
			if err := p.save(ctx); err != nil {
				return err
			}
		}
		if err := p.apply(ctx); err != nil {
			return err
		}
	}
	p.prune(ctx)
	return nil
}

// open makes sure that the stored inventory is one that may be used.
func (p *pass) open(ctx context.Context) error {
	wasUnreadable := p.record.Err() != nil
	if p.job.InventoryTouched || wasUnreadable || p.setbacks > 0 {
		if err := p.record.Refresh(ctx); err != nil {
			return err
		}
	}
	if wasUnreadable && p.record.Err() == nil && len(p.inventory.Entries) == 0 {
		// The job was drawn up without the restored entries.
		p.load()
		p.result.Again, p.result.Recovered = true, true
		return errStartOver
	}
	return p.record.Err()
}

func (p *pass) save(ctx context.Context) error {
	return p.record.Save(ctx, p.inventory)
}
