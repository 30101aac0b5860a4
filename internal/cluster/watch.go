package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// EventHandler hears what happens to a collection, from one goroutine at a time.
type EventHandler interface {
	// OnList replaces all that was known.
	OnList(items [][]byte, resourceVersion string)
	OnChange(item []byte, deleted bool)
}

// Watches runs watches until its context ends. It lists and then watches,
// which every server supports, and hands on JSON that it has not decoded.
type Watches struct {
	ctx    context.Context //nolint:containedctx // Watches outlive the calls that start them.
	client *Client
	log    *slog.Logger
	wg     sync.WaitGroup

	mu      sync.Mutex
	running map[watchKey]*activeWatch
}

type watchKey struct {
	resource Resource
	query    Query
}

type activeWatch struct {
	listed chan struct{}
	err    error
}

// NewWatches returns a set with no watch in it.
func NewWatches(ctx context.Context, client *Client, log *slog.Logger) *Watches {
	return &Watches{ctx: ctx, client: client, log: log, running: map[watchKey]*activeWatch{}}
}

// Wait returns once the context has ended and every watch with it.
func (w *Watches) Wait() { w.wg.Wait() }

// Ensure starts a watch unless it is running, and waits for its first list.
func (w *Watches) Ensure(ctx context.Context, resource Resource, query Query, handler EventHandler) error {
	key := watchKey{resource, query}
	w.mu.Lock()
	r := w.running[key]
	if r == nil {
		r = &activeWatch{listed: make(chan struct{})}
		w.running[key] = r
		w.wg.Go(func() { w.run(key, r, handler) })
	}
	w.mu.Unlock()

	select {
	case <-r.listed:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Watches) run(key watchKey, r *activeWatch, handler EventHandler) {
	var version string
	version, r.err = w.list(key, handler)
	if r.err != nil {
		w.removeWatch(key, func() {})
	}
	close(r.listed)
	if r.err == nil && w.listAndWatch(key, version, handler) {
		// The CRD is gone. Whoever still wants its objects starts over.
		w.removeWatch(key, func() { handler.OnList(nil, "") })
	}
}

// removeWatch forgets a watch. Nobody can find it or start another while last runs.
func (w *Watches) removeWatch(key watchKey, last func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last()
	delete(w.running, key)
}

// listAndWatch keeps a watch going, and reports whether it ended with its kind.
func (w *Watches) listAndWatch(key watchKey, version string, handler EventHandler) bool {
	const firstPause, maxBackoff = 100 * time.Millisecond, 5 * time.Second
	pause, failing := firstPause, false
	for w.ctx.Err() == nil {
		began := time.Now()
		var err error
		if version == "" {
			version, err = w.list(key, handler)
		}
		if err == nil {
			version, err = w.streamEvents(key, version, handler)
		}
		if apierrors.IsNotFound(err) {
			return true
		}
		if time.Since(began) > maxBackoff {
			pause, failing = firstPause, false
		}
		if err != nil && pause == maxBackoff && !failing && w.ctx.Err() == nil {
			failing = true
			w.log.Warn("cannot watch, so drift goes unseen; still trying", "kind", key.resource.GroupKind().String(), "error", err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxBackoff)
		case <-w.ctx.Done():
		}
	}
	return false
}

func (w *Watches) list(key watchKey, handler EventHandler) (string, error) {
	var items [][]byte
	version, err := w.client.List(w.ctx, key.resource, key.query, func(item []byte) bool {
		items = append(items, item)
		return true
	})
	if err == nil {
		handler.OnList(items, version)
	}
	return version, err
}

// streamEvents follows one connection. It returns the version to go on from, or ""
// if only a new list will do.
func (w *Watches) streamEvents(key watchKey, version string, handler EventHandler) (string, error) {
	lifetime := 5*time.Minute + rand.N(5*time.Minute) //nolint:gosec // Jitter needs no secrecy.
	ctx, cancel := context.WithTimeout(w.ctx, lifetime+requestTimeout)
	defer cancel()
	body, err := w.client.newCollectionRequest(key.resource, key.query, "PartialObjectMetadata").
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version).
		Param("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds()))).
		Stream(ctx)
	if err != nil {
		// A server that was away may come back from a backup, with older versions.
		return "", err
	}
	defer body.Close()

	decoder := json.NewDecoder(body)
	var last []byte
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if decoder.Decode(&event) != nil {
			// Connections end; the next one tells if something is wrong.
			if last != nil {
				version = getResourceVersion(last)
			}
			return version, nil
		}
		if event.Type == watch.Error {
			var status metav1.Status
			return "", errors.Join(json.Unmarshal(event.Object, &status), &apierrors.StatusError{ErrStatus: status})
		}
		if event.Type != watch.Bookmark {
			handler.OnChange(event.Object, event.Type == watch.Deleted)
		}
		last = event.Object
	}
}

func getResourceVersion(item []byte) string {
	var partial struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	// Without a version the watch lists again, which is always right.
	_ = json.Unmarshal(item, &partial)
	return partial.Metadata.ResourceVersion
}
