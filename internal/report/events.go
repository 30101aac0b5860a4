package report

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	gosync "sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// reason is an event's. The names are part of the public contract.
type reason string

const (
	driftOverwritten reason = "DriftOverwritten"
	driftPreserved   reason = "DriftPreserved"
	driftConflict    reason = "DriftConflict"
	driftResolved    reason = "DriftResolved"
	driftFight       reason = "DriftFight"
	driftDetected    reason = "DriftDetected"
	suspended        reason = "Suspended"
	resumed          reason = "Resumed"
	adopted          reason = "Adopted"
	synced           reason = "Synced"
	syncFailed       reason = "SyncFailed"
	pruned           reason = "Pruned"
	pruneHeld        reason = "PruneHeld"
	pruneSkipped     reason = "PruneSkipped"
	configRejected   reason = "ConfigRejected"
)

func (r reason) eventType() string {
	switch r {
	case driftOverwritten, driftConflict, driftFight, driftDetected, syncFailed, pruneHeld, configRejected:
		return corev1.EventTypeWarning
	default:
		return corev1.EventTypeNormal
	}
}

const (
	maxMessageLength = 1024
	senders          = 4
	// maxQueuedEvents bounds the memory that an outage can cost.
	maxQueuedEvents = 50_000
)

// Events sends one Kubernetes event for each call. client-go's recorder would
// merge similar events, and silently drop those after the 25th on one object.
// A nil Events sends none.
type Events struct {
	core  corev1client.EventsGetter
	agent string
	log   *slog.Logger

	queue   workqueue.TypedInterface[*corev1.Event]
	abandon context.CancelFunc
	wg      gosync.WaitGroup
	// last is the time in the newest event's name, which makes names unique and ordered.
	last atomic.Int64
}

// NewEvents starts the senders. Close ends them.
func NewEvents(ctx context.Context, core corev1client.EventsGetter, agent string, log *slog.Logger) *Events {
	e := &Events{core: core, agent: agent, log: log, queue: workqueue.NewTyped[*corev1.Event]()}
	ctx, e.abandon = context.WithCancel(context.WithoutCancel(ctx))
	for range senders {
		e.wg.Go(func() {
			for event, closed := e.queue.Get(); !closed; event, closed = e.queue.Get() {
				e.deliver(ctx, event)
				e.queue.Done(event)
			}
		})
	}
	return e
}

// Close sends what is waiting, for as long as it is given.
func (e *Events) Close(timeout time.Duration) {
	e.queue.ShutDown()
	defer time.AfterFunc(timeout, e.abandon).Stop()
	e.wg.Wait()
	e.abandon()
}

func (e *Events) send(about object.Reference, why reason, message string) {
	if e == nil {
		return
	}
	if e.queue.Len() >= maxQueuedEvents {
		e.log.Warn("too many events are waiting, so this one is only logged", "reason", why, "object", about.ID.String())
		return
	}
	now := metav1.Now()
	e.queue.Add(&corev1.Event{
		Name:      fmt.Sprintf("%s.%x", e.agent, e.tick(now.UnixNano())),
		Namespace: cmp.Or(about.ID.Namespace, metav1.NamespaceDefault),
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.ID.GroupKind().WithVersion(about.Version).GroupVersion().String(),
			Kind:       about.ID.Kind, Namespace: about.ID.Namespace, Name: about.ID.Name, UID: about.UID,
		},
		Reason: string(why), Type: why.eventType(), Message: redact.Truncate(redact.SanitizeLine(message), maxMessageLength),
		Source: corev1.EventSource{Component: e.agent}, ReportingController: e.agent,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}

func (e *Events) tick(now int64) int64 {
	for {
		last := e.last.Load()
		if next := max(now, last+1); e.last.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (e *Events) deliver(ctx context.Context, event *corev1.Event) {
	const firstPause, maxBackoff = 200 * time.Millisecond, 5 * time.Second
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, maxBackoff) {
		_, err := e.core.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
		if err == nil || apierrors.IsAlreadyExists(err) {
			return
		}
		if !cluster.IsTransient(err) {
			e.log.Warn("the server refused an event", "reason", event.Reason, "namespace", event.Namespace, "error", err)
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
