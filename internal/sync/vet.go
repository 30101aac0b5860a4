package sync

import (
	"context"
	"fmt"
	"slices"
	gosync "sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// AccessScope is a kind in a namespace, which is what RBAC gives rights to.
type AccessScope struct {
	Kind      schema.GroupKind
	Namespace string
}

// GetAccessScope returns where an object lies.
func GetAccessScope(id object.ID) AccessScope { return AccessScope{id.GroupKind(), id.Namespace} }

// denials hold the last refusal for each ground on which the sync declares something.
type denials map[AccessScope]*objectState

// checkWriteAccess asks whether the ServiceAccount may write what it has not written before.
// Without that, a sync could lay claim to another team's objects, and learn
// from the dispute what they hold.
func (p *pass) checkWriteAccess(ctx context.Context) {
	before := p.denials
	p.denials = denials{}
	var due []object.Desired
	for _, d := range p.job.Unvetted {
		if ground := GetAccessScope(d.ID); p.denials[ground] == nil {
			m := before[ground]
			if m == nil {
				m = &objectState{failure: errStopped.Error()}
			}
			if m.tries == 0 || m.IsDue(p.began) || p.job.Retry {
				due = append(due, d)
			}
			p.denials[ground] = m
		}
	}
	var mu gosync.Mutex
	inParallel(p.stop, due, func(d object.Desired) {
		err := p.Client.CheckWriteAccess(ctx, d.GroupVersionKind(), d.ID.Namespace)
		mu.Lock()
		defer mu.Unlock()
		if err == nil || p.DryRun.createdNamespace(d.ID.Namespace) {
			p.result.Cleared = append(p.result.Cleared, GetAccessScope(d.ID))
			return
		}
		m := p.denials[GetAccessScope(d.ID)]
		m.fail(cluster.ExplainError(err, new(redact.Secrets)), err)
		// Another sync may be about to bring the RoleBinding.
		m.lacking = cluster.IsDenied(err)
	})
	p.job.Orphans = slices.DeleteFunc(slices.Clone(p.job.Orphans), func(orphan object.Live) bool {
		return p.Client.IsImpersonating() && cluster.IsDenied(p.Client.CheckWriteAccess(ctx, orphan.ID.GroupKind().WithVersion(""), orphan.ID.Namespace))
	})
}

// wouldAutoscale reports whether an autoscaler that the sync may not write targets its workload.
func (p *pass) wouldAutoscale(workload object.ID) bool {
	return slices.ContainsFunc(p.job.Unvetted, func(d object.Desired) bool {
		return d.ScaleTarget != nil && d.ID.Namespace == workload.Namespace && d.ScaleTarget.GroupKind() == workload.GroupKind() && d.ScaleTarget.Name == workload.Name
	})
}

// denied returns why an object is not applied.
func (p *pass) denied(d object.Desired) *objectState {
	m := objectState{failure: "its ServiceAccount's rights are not known yet"}
	if known := p.denials[GetAccessScope(d.ID)]; known != nil {
		m = *known
	}
	m.failure = fmt.Sprintf("%s: %s", d, m.failure)
	return &m
}
