package sync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/redact"
)

// task brings one object to its desired state. Tasks run in parallel, and
// change nothing but themselves; the pass collects them afterwards.
type task struct {
	plan.Object
	pass   *pass
	kind   watchedKind
	route  plan.Operation
	pause  plan.Pause
	live   object.Live
	memory *objectState

	// handedOver are the findings whose fields the agent has taken but not yet removed.
	handedOver []plan.Finding

	forecast                                     *ObjectPreview
	outcome                                      Outcome
	ran, wrote, storeFirst, misscoped, recovered bool
}

// A status that is written all the time can beat a write many times over.
const maxConflictRetries = 20

func (t *task) run(ctx context.Context) {
	t.ran = true
	if t.memory.Desired != t.Desired.Digest {
		t.memory.tries = 0
	}
	err := t.kind.err
	switch {
	case t.pretendUnseen():
		return
	case t.pause != "" && errors.Is(err, cluster.ErrUnknownKind):
		// Its CRD is most likely one of the things that are not applied.
		tries := t.memory.tries
		t.restAbsent()
		t.memory.Live, t.memory.tries = unwatched, tries
		t.memory.recheck()
		return
	case err != nil:
		t.live.Fingerprint = unwatched
	case t.kind.resource.Namespaced != (t.Desired.ID.Namespace != ""):
		t.misscoped = true
		t.memory = &objectState{waiting: fmt.Sprintf("the scope of %s", t.Desired)}
		return
	default:
		err = errors.Join(t.converge(ctx), t.follow(ctx))
	}
	switch held, isHeld := errors.AsType[*heldError](err); {
	case isHeld:
		t.recordHeldWrite(held)
	case err != nil:
		t.memory.Desired, t.memory.Live = t.Desired.Digest, t.live.Fingerprint
		t.memory.fail(fmt.Sprintf("%s: %s", t.Desired, cluster.ExplainError(err, t.listSecrets(err))), err)
	case t.Entry.HeldWrite != nil:
		t.Entry = new(*t.Entry)
		t.Entry.HeldWrite = nil
	}
}

// listSecrets returns the values that the explanation of err may not show.
func (t *task) listSecrets(err error) *redact.Secrets {
	if err == t.kind.err { //nolint:errorlint // Only this very error is known not to be about the object.
		return new(redact.Secrets)
	}
	return t.ListSecrets(t.live)
}

// follow tells the cache what the task has seen, so that it hears of the next change.
func (t *task) follow(ctx context.Context) error {
	switch {
	case t.pass.DryRun != nil && t.wrote:
	case t.live.UID == "" && t.memory.pending:
		return t.pass.Cache.Track(ctx, t.kind.resource, object.Live{ID: t.Desired.ID})
	case t.live.UID == "":
		if !t.Desired.HasTTL {
			t.pass.Cache.Untrack(t.Desired.ID)
		}
	case t.live.Agent == t.Agent:
		t.pass.Cache.Observe(t.kind.resource, t.live)
	case !t.storeFirst && t.live.Fingerprint != "" && t.pass.DryRun == nil:
		return t.pass.Cache.Track(ctx, t.kind.resource, t.live)
	}
	return nil
}

func (t *task) converge(ctx context.Context) error {
	read := t.route == plan.Examine && t.live.JSON == nil
	switch {
	case t.pause != "":
		read = t.live.JSON == nil
	case t.route == plan.Create && (t.IsExpired() || t.MayHaveExpired()):
		// Perhaps it only lost its label.
		read = true
	case t.route != plan.Examine:
		// Anything but an outage may be explained by a closer look.
		err := t.writePlainly(ctx)
		if err == nil || cluster.IsTransient(err) || cluster.IsPrerequisiteMissing(err) {
			return err
		}
		if readErr := t.read(ctx); readErr != nil {
			return readErr
		}
		if t.live.UID == "" && t.route == plan.Create && !cluster.IsConflict(err) {
			return err
		}
	}

	for try := range maxConflictRetries {
		if read {
			if err := t.read(ctx); err != nil {
				return err
			}
		}
		err := t.examine(ctx)
		if try == 0 && cluster.IsRemovedVersion(err) {
			// The planner mends that once discovery shows it.
			if err := t.pass.Client.Mapper.Refresh(ctx, time.Now()); err != nil {
				return err
			}
		} else if !cluster.IsConflict(err) {
			return err
		}
		read = true
	}
	return errors.New("it changes faster than it can be written; Trueup keeps trying")
}

func (t *task) read(ctx context.Context) error {
	data, err := t.pass.Client.Get(ctx, t.kind.resource, t.Desired.ID)
	if err != nil {
		return err
	}
	return t.see(data)
}

func (t *task) see(data []byte) (err error) {
	t.live = object.Live{}
	if data != nil {
		t.live, err = object.ReadLive(t.Desired.ID.GroupKind(), data, t.Key)
	}
	return err
}

// writePlainly creates an absent object, or updates one that has no drift.
func (t *task) writePlainly(ctx context.Context) error {
	deleted := t.live.UID == "" && t.IsWritten() && !t.pass.returned[t.Desired.ID] && !t.Desired.HasTTL && (!t.Desired.Replace || !t.IsUnapplied())
	if resume := t.memory.fights.GetRetryTime(nil); deleted && time.Now().Before(resume) {
		t.rest(plan.Memo{Desired: t.Desired.Digest, RequeueAt: resume})
		t.memory.waiting = fmt.Sprintf("a pause in the fight over %s", t.Desired.ID)
		return nil
	}
	if t.live.UID == "" && t.MayHaveExpired() {
		if err := t.requireApproval(inventory.Holds{{Reason: inventory.JobMayHaveRun}}, false); err != nil {
			return err
		}
	}
	body, err := t.BuildContent()
	if err != nil {
		return err
	}
	if t.pass.DryRun != nil {
		step := plan.ObjectPlan{Body: body}
		if deleted {
			step.Findings = []plan.Finding{plan.NewDeletionFinding()}
		}
		return t.pretend(ctx, step)
	}
	answer, err := t.send(ctx, body, cluster.ApplyOptions{})
	if err != nil {
		return err
	}
	switch {
	case deleted || t.pass.Cache.WasInterrupted(t.kind.resource, t.Desired.ID) && t.IsExpired():
		t.tell(plan.NewDeletionFinding())
		if t.IsUnapplied() {
			t.outcome.Change = Created
		}
	case t.live.UID == "":
		t.outcome.Change = Created
	default:
		t.outcome.Change = Updated
	}
	return t.settle(plan.ObjectPlan{}, answer)
}

// settle records the end of a step. answer is nil if nothing was written.
func (t *task) settle(step plan.ObjectPlan, answer []byte) error {
	if answer != nil {
		if err := t.see(answer); err != nil {
			return err
		}
		t.wrote = true
	}
	settled, err := t.BuildEntry(step, t.live, answer != nil)
	if err != nil {
		return err
	}
	t.Entry, t.storeFirst = settled.Entry, step.StoreFirst
	t.rest(settled.Memo)
	t.memory.blocked, t.memory.pending = step.Blocked && t.pause == "", step.Pending
	t.foresee(ObjectPreview{Findings: step.Findings, Blocked: step.Blocked})
	t.outcome.Resolved, t.outcome.Adoption = step.Resolved, step.Adoption
	t.tell(settled.NewFindings...)
	return nil
}

// restAbsent ends the look at an object that a pause keeps from being created.
func (t *task) restAbsent() {
	settled := t.BuildMissingEntry(t.pause, time.Now())
	t.Entry = settled.Entry
	t.rest(settled.Memo)
	t.memory.pending = true
	t.tell(settled.NewFindings...)
}

// rest clears all but the fights from the object's memory.
func (t *task) rest(memo plan.Memo) {
	t.memory.fights.DropExpired(time.Now())
	t.memory = &objectState{Memo: memo, fights: t.memory.fights}
}

// tell adds findings to the outcome, and counts the overwrites among them.
func (t *task) tell(findings ...plan.Finding) {
	for _, f := range findings {
		t.outcome.Findings = append(t.outcome.Findings, f)
		if f.Action != policy.Overwrite {
			continue
		}
		if t.memory.fights == nil {
			t.memory.fights = plan.OverwriteBackoff{}
		}
		if fight := t.memory.fights.RecordOverwrite(f.Path, time.Now()); fight.Delay > 0 {
			t.outcome.Fights = append(t.outcome.Fights, Fight{RepeatedOverwrite: fight, Finding: f})
		}
	}
}
