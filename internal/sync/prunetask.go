package sync

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/redact"
)

// finalizerTimeout is how long finalizers may take before the sync counts as failed.
const finalizerTimeout = 5 * time.Minute

// pruneTask prunes one object that was removed from Git. Like a task, it changes only itself.
type pruneTask struct {
	plan.PruneCandidate
	pass   *pass
	entry  *inventory.Entry
	memory *objectState

	// resolve sets these. isWatched is whether cached is the watch's view of the object.
	kind      watchedKind
	isWatched bool
	cached    object.Live
	rank      plan.PruneRank

	// doubts hold the deletion whatever the object is.
	doubts   inventory.Holds
	suspects []string
	// isBlocked is whether other objects must be gone first.
	isBlocked bool
	// since is the time after which a list of dependents must have started.
	since time.Time

	live object.Live
	meta metav1.ObjectMeta

	ran, deleted, done bool
	released           string
}

// isBackingOff reports whether the object's kind could not be watched, and the next attempt is not due.
func (t *pruneTask) isBackingOff() bool {
	return t.memory.Live == unwatched && !t.memory.IsDue(t.pass.began)
}

// resolve looks the object up in the watch cache.
func (t *pruneTask) resolve(ctx context.Context) {
	if !t.isBackingOff() {
		t.kind = t.pass.watchKind(ctx, watch{t.ID.GroupKind().WithVersion(""), t.ID.Namespace}, t.pass.began)
		t.isWatched = t.kind.err == nil && t.kind.resource.Namespaced == (t.ID.Namespace != "")
		t.memory.isKindUnreachable = t.kind.err != nil && cluster.IsTransient(t.kind.err) &&
			!errors.Is(t.kind.err, cluster.ErrUnknownKind) && !errors.Is(t.kind.err, cluster.ErrGroupUnavailable)
	}
	if t.isWatched {
		t.cached = t.pass.Cache.Get(t.kind.resource, t.ID)
	}
	t.rank = plan.GetPruneRank(t.ID, t.cached)
}

// hasUnknownRank reports whether a transient error hides the object's wave and finalizers.
func (t *pruneTask) hasUnknownRank() bool { return t.memory.isKindUnreachable }

func (t *pruneTask) isEligible() bool {
	job, leaving := t.pass.job, t.entry.Removal
	// An entry with no UID most likely only has to be forgotten.
	isPaused := t.pass.pauseOf(t.ID) != "" && t.entry.UID != ""
	return !isPaused && (len(leaving.Approved) > 0 || leaving.Reviewed && job.Settled && job.RenderErr == nil)
}

// awaitsDeletion reports whether the object exists, and is to be deleted.
func (t *pruneTask) awaitsDeletion() bool {
	return !t.done && t.cached.Agent == t.pass.Self.Name && (t.cached.Terminating || !t.cached.Marks.Keep && !t.entry.Keep)
}

func (t *pruneTask) needsController() bool {
	return t.awaitsDeletion() && plan.NeedsController(t.ID, t.cached)
}

// blocksLaterRanks is false for an object that may itself be waiting for one of a later rank, which would be a deadlock.
func (t *pruneTask) blocksLaterRanks() bool {
	waitsForPods := t.memory.isDeleting && (t.ID.GroupKind() == object.PersistentVolumeClaim || t.ID.GroupKind() == object.PersistentVolume)
	return t.awaitsDeletion() && !t.memory.waitsForDependents && !waitsForPods
}

// isDeferred reports whether the task may only look for further holds.
func (t *pruneTask) isDeferred() bool { return len(t.doubts) > 0 || t.isBlocked }

func (t *pruneTask) run(ctx context.Context) {
	t.ran = true
	if t.isBackingOff() {
		return
	}
	previous, fingerprint, err := t.memory, unwatched, error(nil)
	switch {
	case errors.Is(t.kind.err, cluster.ErrUnknownKind):
		var defined bool
		if defined, err = t.mayBeDefined(ctx); defined {
			err = t.kind.err
		}
		t.done = err == nil
	case errors.Is(t.kind.err, cluster.ErrNamespaceNotAllowed):
		t.done = true
		if t.entry.UID != "" {
			t.released = "it is outside the agent's namespaces"
		}
	case t.kind.err != nil:
		err = t.kind.err
	case !t.isWatched:
		// The entry was written ahead on a wrong guess of the kind's scope. A
		// request would find the object that another entry stands for.
		t.done = true
	default:
		fingerprint = t.cached.Fingerprint
		isConcluded := previous.failure != "" || previous.waiting != "" || len(previous.holds) > 0 || previous.isDeferred
		if isConcluded && previous.Live == fingerprint && previous.isDeferred == t.isDeferred() && !previous.IsDue(t.pass.began) {
			return
		}
		// All the syncs of one push share their lists. After a hold or a wait, the dependents may have changed.
		if t.since = t.entry.Removal.Since; isConcluded || len(t.entry.Removal.Approved) > 0 {
			t.since = t.pass.began
		}
		t.memory = &objectState{tries: previous.tries, isDeferred: t.isDeferred()}
		err = t.pruneObject(ctx)
	}
	t.memory.Live = fingerprint
	if err != nil {
		t.memory.fail(fmt.Sprintf("prune %s: %s", t.ID, cluster.ExplainError(err, t.listSecrets())), err)
	}
}

// mayBeDefined is for a kind that discovery lacks. Who may not list CRDs has to
// believe discovery, once it has said so for longer than a server takes to start.
func (t *pruneTask) mayBeDefined(ctx context.Context) (bool, error) {
	const minAttempts = 5
	if !t.pass.Client.IsNamespaceScoped() {
		if defined, err := t.pass.Client.IsKindDefined(ctx, t.ID.GroupKind()); !cluster.IsDenied(err) {
			return defined, err
		}
	}
	return t.memory.tries < minAttempts, nil
}

func (t *pruneTask) listSecrets() *redact.Secrets {
	if t.live.JSON == nil {
		// Only reads have been sent, and those pass no admission webhook.
		return new(redact.Secrets)
	}
	return t.pass.getPlanObject(object.Desired{ID: t.ID}).ListSecrets(t.live)
}

func (t *pruneTask) pruneObject(ctx context.Context) (err error) {
	isUnchanged := t.cached.UID == t.entry.UID && t.cached.Agent == t.pass.Self.Name && !t.cached.Terminating
	if t.isDeferred() && isUnchanged && !plan.NeedsContent(t.entry, t.cached) {
		// A held mass deletion must not cost a read for each object.
		t.live = t.cached
		if t.cached.Marks.Keep || t.entry.Keep {
			return nil
		}
		return t.checkDataLoss(ctx)
	}
	for range maxConflictRetries {
		if err = t.read(ctx); err != nil || t.done {
			return err
		}
		if err = t.act(ctx); !cluster.IsConflict(err) {
			break
		}
	}
	return err
}

func (t *pruneTask) read(ctx context.Context) error {
	data, err := t.pass.Client.Get(ctx, t.kind.resource, t.ID)
	t.done = err == nil && data == nil
	if t.done || err != nil {
		return err
	}
	if t.live, err = object.ReadLive(t.ID.GroupKind(), data, t.pass.Key); err != nil {
		return err
	}
	// The watch may lag behind.
	t.cached.HasFinalizers = t.live.HasFinalizers
	if t.meta, err = object.DecodeMetadata(data); err != nil || t.GroupAlias == nil {
		return err
	}
	// Where two groups serve one object, it has only changed its name.
	resource, err := t.pass.Client.Mapper.Resolve(ctx, t.GroupAlias.GroupVersionKind(), t.pass.began)
	if err == nil {
		data, err = t.pass.Client.Get(ctx, resource, t.GroupAlias.ID)
	}
	if err == nil {
		twin, _ := object.DecodeMetadata(data)
		t.done = twin.UID == t.live.UID
	}
	return err
}

func (t *pruneTask) act(ctx context.Context) error {
	fate, why := plan.SelectPruneAction(t.entry, t.live, t.meta, t.pass.Self)
	switch {
	case fate == plan.Forget:
		t.done = true
	case t.pass.pauseOf(t.ID) != "":
		t.doubts, t.memory.isDeferred = nil, false
	case fate == plan.Await:
		t.awaitFinalizers(t.meta.DeletionTimestamp.Time)
	case fate == plan.Release && len(t.doubts) > 0:
	case fate == plan.Release:
		if t.pass.DryRun == nil {
			if err := t.pass.Client.Release(ctx, t.kind.resource, t.live, t.entry.Keep && !t.live.Marks.Keep); err != nil {
				return err
			}
		}
		t.done, t.released = true, why
	default:
		if err := t.checkDataLoss(ctx); err != nil || t.isDeferred() || len(t.memory.holds) > 0 || t.memory.waiting != "" {
			return err
		}
		return t.delete(ctx)
	}
	return nil
}

func (t *pruneTask) delete(ctx context.Context) (err error) {
	if t.done = true; t.pass.DryRun == nil {
		t.done, err = t.pass.Client.Delete(ctx, t.kind.resource, t.live)
	}
	if t.deleted = err == nil; t.deleted && !t.done {
		t.awaitFinalizers(time.Now())
	}
	t.done = t.done && t.deleted
	return err
}

func (t *pruneTask) awaitFinalizers(since time.Time) {
	t.memory.isDeleting = true
	message := "the deletion of " + t.ID.String()
	if len(t.meta.Finalizers) > 0 {
		message += ", which has the finalizers " + t.listSecrets().CleanPath(strings.Join(t.meta.Finalizers, ", "))
	}
	if deadline := since.Add(finalizerTimeout); time.Now().Before(deadline) {
		t.memory.waiting, t.memory.RequeueAt = message, deadline
	} else {
		t.memory.failure, t.memory.refused = "stuck in "+message+"; see why their controllers do not finish", true
	}
}
