package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/object"
)

// Autoscalers knows which workloads an HPA or a KEDA ScaledObject targets. It
// starts to watch only when it is first asked. It is safe for concurrent use.
type Autoscalers struct {
	watches *Watches
	// changed is told of a workload that gains or loses an autoscaler. It must not block.
	changed func(object.ID)

	mu sync.Mutex
	// targets holds each autoscaler's workload; counts, each workload's autoscalers.
	targets map[object.ID]object.ID
	counts  map[object.ID]int
}

// NewAutoscalers returns an index that watches nothing yet.
func NewAutoscalers(watches *Watches, changed func(object.ID)) *Autoscalers {
	return &Autoscalers{watches: watches, changed: changed, targets: map[object.ID]object.ID{}, counts: map[object.ID]int{}}
}

// IsTarget reports whether an autoscaler targets a workload.
func (a *Autoscalers) IsTarget(ctx context.Context, workload object.ID) (bool, error) {
	// KEDA may have been installed since discovery was last asked.
	const recent = 30 * time.Second
	scope := a.watches.client.getWatchScope(workload.Namespace)
	for _, kind := range []schema.GroupKind{object.HPA, object.ScaledObject} {
		resource, err := a.watches.client.Mapper.Resolve(ctx, kind.WithVersion(""), time.Now().Add(-recent))
		if errors.Is(err, ErrUnknownKind) {
			continue
		}
		if err == nil {
			err = a.watches.Ensure(ctx, resource, Query{Namespace: scope}, autoscalerKind{a, kind, scope})
		}
		if err != nil && !IsPrerequisiteMissing(err) {
			return false, err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.counts[workload] > 0, nil
}

type autoscalerKind struct {
	*Autoscalers
	kind  schema.GroupKind
	scope string
}

func (k autoscalerKind) read(item []byte) (autoscaler, workload object.ID) {
	content, _ := object.Decode(item)
	meta, _ := object.DecodeMetadata(item)
	return object.NewID(k.kind, meta), object.ReadScaleTarget(content)
}

func (k autoscalerKind) OnList(items [][]byte, _ string) {
	listed := map[object.ID]object.ID{}
	for _, item := range items {
		autoscaler, workload := k.read(item)
		listed[autoscaler] = workload
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for autoscaler := range k.targets {
		if autoscaler.GroupKind() == k.kind && (k.scope == "" || k.scope == autoscaler.Namespace) {
			k.set(autoscaler, listed[autoscaler])
		}
	}
	for autoscaler, workload := range listed {
		k.set(autoscaler, workload)
	}
}

func (k autoscalerKind) OnChange(item []byte, deleted bool) {
	autoscaler, workload := k.read(item)
	if deleted {
		workload = object.ID{}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.set(autoscaler, workload)
}

// set must be called with the lock held. The zero workload removes the autoscaler.
func (a *Autoscalers) set(autoscaler, workload object.ID) {
	old, had := a.targets[autoscaler]
	if old == workload {
		return
	}
	if had {
		delete(a.targets, autoscaler)
		a.counts[old]--
		if a.counts[old] == 0 {
			delete(a.counts, old)
		}
		a.changed(old)
	}
	if workload != (object.ID{}) {
		a.targets[autoscaler] = workload
		a.counts[workload]++
		a.changed(workload)
	}
}
