package sync

import (
	"errors"
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// objectState is what a syncer remembers of an object between passes. All of it
// may be lost at a restart.
type objectState struct {
	plan.Memo
	fights plan.OverwriteBackoff

	// At most one of these says why the object is not as Git has it.
	failure, waiting string
	blocked          bool
	holds            inventory.Holds
	// pending is whether a pause keeps the object from being written.
	pending bool
	// isDeferred is whether the order of deletion or other holds stood in the way when it was last looked at.
	isDeferred bool
	// isDeleting is whether its deletion waits for finalizers; waitsForDependents, whether for other objects.
	isDeleting, waitsForDependents bool
	// isKindUnreachable is whether a transient error keeps its kind from being watched.
	isKindUnreachable bool

	// tries counts the failures or waits in a row.
	tries int
	// lacking is whether a namespace, a kind or a field of its schema is missing.
	lacking bool
	// refused is whether the fault lies in the object.
	refused bool
}

// hopefulTries is how often `run --once` tries what may only need a moment.
const hopefulTries = 3

// backoff returns the pause before the given try.
func backoff(tries int, first, longest time.Duration) time.Duration {
	return min(first<<min(tries-1, 20), longest)
}

// fail notes an error, and when to try again.
func (m *objectState) fail(message string, err error) {
	m.tries++
	m.failure, m.waiting, m.blocked, m.holds, m.Simple = message, "", false, nil, false
	m.refused = cluster.IsInvalidObject(err) || errors.As(err, new(*refusal))
	m.lacking = cluster.IsPrerequisiteMissing(err) || len(cluster.ListUnknownFields(err)) > 0

	pause := backoff(m.tries, 500*time.Millisecond, time.Minute)
	switch {
	case m.refused:
		pause = backoff(m.tries, time.Minute, 10*time.Minute)
	case cluster.IsTransient(err):
		pause = min(pause, 15*time.Second)
	}
	m.RequeueAt = time.Now().Add(pause)
}

// recheck asks for another look at something that no watch reports.
func (m *objectState) recheck() {
	m.tries++
	m.RequeueAt = time.Now().Add(backoff(m.tries, time.Second, 5*time.Minute))
}

// recall returns a copy of an object's memory for one task to change.
func (p *pass) recall(id object.ID) *objectState {
	if m := p.memory[id]; m != nil {
		return new(*m)
	}
	return &objectState{}
}

// reconsider makes the objects that the job names due.
func (p *pass) reconsider() {
	for _, id := range p.job.Reconsider {
		if m := p.memory[id]; m != nil {
			m.RequeueAt = p.began
		}
	}
	if !p.job.Retry && !p.job.NewRules {
		return
	}
	for _, m := range p.memory {
		if m.lacking || p.job.NewRules {
			m.RequeueAt = p.began
		}
	}
}
