package sync

import (
	"fmt"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// pauseOf says why an object may not be written, or for the zero ID why none may.
func (p *pass) pauseOf(id object.ID) plan.Pause {
	switch {
	case p.job.Mode == Observe:
		return plan.Observing
	case slices.ContainsFunc(p.job.Suspensions, func(s inventory.Suspension) bool { return s.Covers(id) }),
		slices.ContainsFunc(p.job.Assignment.SharedWith[id], func(sharer string) bool { return slices.Contains(p.job.Suspended, sharer) }):
		return plan.Suspended
	case p.unready[id]:
		return plan.Waiting
	}
	return ""
}

// sumUpPauses notes the suspensions that the pass has kept to, and returns the
// state and the message that they or observing call for, if any. pending are the objects that wait.
func (p *pass) sumUpPauses(pending []string) (inventory.State, string) {
	status := &p.inventory.Status
	status.Suspended, status.Pending = nil, len(pending)
	for _, suspension := range p.job.Suspensions {
		status.Suspended = append(status.Suspended, suspension.Subject())
	}
	message := ""
	if len(pending) > 0 {
		message = "not as in Git: " + JoinTruncated(pending, 3)
	}
	switch pause := p.pauseOf(object.ID{}); {
	case pause == plan.Observing:
		return inventory.Observing, message
	case pause == plan.Suspended || len(pending) > 0:
		return inventory.Suspended, message
	}
	return "", ""
}

// sumUpHealth returns why the sync counts as degraded, if it does.
func (p *pass) sumUpHealth() string {
	if p.kinds == nil || p.job.Render == nil {
		return ""
	}
	status, ailing, reasons := &p.inventory.Status, map[object.HealthStatus]object.ID{}, map[object.HealthStatus]string{}
	for _, d := range p.job.Assignment.Owned {
		// To keep to the object that is stored saves a write.
		if a := p.ailmentOf(d); a.Status != "" && (ailing[a.Status].Name == "" || d.ID == status.UnhealthyObject) {
			ailing[a.Status], reasons[a.Status] = d.ID, a.GetReason(d.ID, p.getPlanObject(d).IsSensitive())
		}
	}
	if len(ailing) == 0 {
		status.Health, status.UnhealthyObject, status.UnreadySince = object.Healthy, object.ID{}, time.Time{}
		return ""
	}
	if status.UnreadySince.IsZero() || slices.ContainsFunc(p.result.Outcomes, func(o Outcome) bool { return o.Change != "" }) {
		status.UnreadySince = time.Now().UTC().Truncate(time.Millisecond)
	}
	if id, found := ailing[object.Degraded]; found {
		status.Health, status.UnhealthyObject = object.Degraded, id
		return fmt.Sprintf("%s has failed: %s", id, reasons[object.Degraded])
	}
	status.Health, status.UnhealthyObject = object.Unready, ailing[object.Unready]
	if deadline := status.UnreadySince.Add(p.job.Timeout); time.Now().Before(deadline) {
		p.wake(deadline)
		return ""
	}
	status.Health = object.Degraded
	return fmt.Sprintf("%s is not healthy after %s", status.UnhealthyObject, p.job.Timeout)
}
