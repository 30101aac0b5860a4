package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/object"
)

// PruneRank orders deletions: the highest wave goes first, and within a wave the lowest tier.
type PruneRank struct {
	wave int
	tier pruneTier
}

type pruneTier int

const (
	// Admission configuration would send requests to servers that are being deleted.
	tierInterceptors pruneTier = iota
	// These need a running controller to remove their finalizers.
	tierCustomResources
	tierBuiltIn
	tierFoundations
)

// GetPruneRank returns the rank of the object id. live is the zero Live if the object is not known.
func GetPruneRank(id object.ID, live object.Live) PruneRank {
	rank := PruneRank{wave: live.Wave.Number, tier: tierBuiltIn}
	switch stage := GetStage(id); {
	case stage == StageAPIExtensions:
		rank.tier = tierInterceptors
	case stage == StagePrerequisites:
		if rank.tier = tierFoundations; !live.Wave.IsSet {
			rank.wave = math.MinInt
		}
	case id.IsCustomResource() || NeedsController(id, live):
		rank.tier = tierCustomResources
	}
	if live.Marks.PruneLast && rank.wave != math.MinInt {
		rank.wave = math.MinInt + 1
	}
	return rank
}

// Compare is negative if r is pruned before other.
func (r PruneRank) Compare(other PruneRank) int {
	return cmp.Or(cmp.Compare(other.wave, r.wave), cmp.Compare(r.tier, other.tier))
}

// NeedsController reports whether an object's deletion waits for a controller that may itself come from Git.
func NeedsController(id object.ID, live object.Live) bool {
	isLoadBalanced := slices.Contains([]string{"Service", "Ingress.networking.k8s.io"}, id.GroupKind().String())
	return live.HasFinalizers && (id.IsCustomResource() || isLoadBalanced)
}

// MayBeController reports whether an object may run a controller, or give it its rights.
func MayBeController(id object.ID) bool {
	return id.Group == "apps" || id.Group == "rbac.authorization.k8s.io" || id.GroupKind() == object.ServiceAccount || id.GroupKind() == object.Pod
}

// PruneBarrier stands for the objects of earlier ranks that still exist. The zero value blocks nothing.
type PruneBarrier struct {
	// removedAt is the latest time at which one of them was removed from Git.
	removedAt       time.Time
	needsController bool
}

// Add puts an object behind the barrier.
func (b *PruneBarrier) Add(removedAt time.Time, needsController bool) {
	if removedAt.After(b.removedAt) {
		b.removedAt = removedAt
	}
	b.needsController = b.needsController || needsController
}

// Blocks reports whether an object must wait. One that a later commit removed waits only for a finalizer,
// so that a held deletion does not stop all further pruning.
func (b *PruneBarrier) Blocks(removedAt time.Time) bool {
	return b.needsController || !b.removedAt.IsZero() && !removedAt.After(b.removedAt)
}

// PendingFinalizer is an object that was removed from Git, and still needs its controller.
type PendingFinalizer struct {
	ID object.ID
	// Push stands for the push that removed it.
	Push object.Digest
	// Definition is the CRD of its kind.
	Definition object.ID
	// InDependent is whether the sync that is told of it has that CRD, or is a dependency of the object's sync.
	InDependent bool
}

// Delays reports whether another sync's removal, made by push, may have to wait for the finalizer.
func (f PendingFinalizer) Delays(push object.Digest) bool { return f.InDependent || f.Push == push }
