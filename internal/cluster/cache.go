package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/trueup-dev/trueup/internal/object"
)

// Cache knows the objects that carry the agent's label, through one watch for
// each kind, or for each kind and namespace if its client needs that. It keeps
// an object's content only until someone has looked at it. It is safe for concurrent use.
type Cache struct {
	watches *Watches
	key     object.Key
	// changed is told of each object whose fingerprint changes, and ailed of one
	// whose health alone does. They must not block.
	changed, ailed func(object.ID)

	mu    sync.Mutex
	kinds map[collection]*kindCache
}

type collection struct {
	resource Resource
	// scope is a namespace, or "" for all.
	scope string
}

type kindCache struct {
	*Cache
	collection
	// version is how far the watch has got.
	version string
	objects map[object.ID]object.Live
	// outsiders are objects without the label, followed through Track.
	outsiders map[object.ID]object.Live
	// interrupted are the Jobs that were deleted before they had finished.
	interrupted map[object.ID]bool
	// completed are those that were deleted after they had succeeded.
	completed map[object.ID]types.UID
	// hasKeptDependents is whether an object has ever had both an owner and a mark that restricts pruning.
	hasKeptDependents bool
}

// NewCache returns an empty cache.
func NewCache(watches *Watches, key object.Key, changed, ailed func(object.ID)) *Cache {
	return &Cache{watches: watches, key: key, changed: changed, ailed: ailed, kinds: map[collection]*kindCache{}}
}

// getKindCache must be called with the lock held.
func (c *Cache) getKindCache(resource Resource, namespace string) *kindCache {
	key := collection{resource: resource}
	if resource.Namespaced {
		key.scope = c.watches.client.getWatchScope(namespace)
	}
	if c.kinds[key] == nil {
		c.kinds[key] = &kindCache{
			Cache: c, collection: key,
			objects: map[object.ID]object.Live{}, outsiders: map[object.ID]object.Live{}, interrupted: map[object.ID]bool{},
			completed: map[object.ID]types.UID{},
		}
	}
	return c.kinds[key]
}

// GetSelector selects the objects that carry the agent's label.
func (c *Cache) GetSelector() string { return object.AgentLabel + "=" + c.watches.client.agent }

// GetScope returns what the namespaces that share a watch have in common.
func (c *Cache) GetScope(namespace string) string { return c.watches.client.getWatchScope(namespace) }

// Watch makes sure that a kind is watched in a namespace, and has been listed.
func (c *Cache) Watch(ctx context.Context, resource Resource, namespace string) error {
	if err := c.watches.client.checkNamespace(resource, namespace); err != nil {
		return err
	}
	c.mu.Lock()
	kind := c.getKindCache(resource, namespace)
	c.mu.Unlock()
	return c.watches.Ensure(ctx, resource, Query{Namespace: kind.scope, Labels: c.GetSelector()}, kind)
}

// Get returns what is known of an object, or the zero Live.
func (c *Cache) Get(resource Resource, id object.ID) object.Live {
	c.mu.Lock()
	defer c.mu.Unlock()
	kind := c.getKindCache(resource, id.Namespace)
	if live, found := kind.objects[id]; found {
		return live
	}
	return kind.outsiders[id]
}

// WasInterrupted reports whether a Job was seen to be deleted before it had finished.
func (c *Cache) WasInterrupted(resource Resource, id object.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.getKindCache(resource, id.Namespace).interrupted[id]
}

// GetCompletedUID returns the UID of a Job that was seen to be deleted after it had succeeded.
func (c *Cache) GetCompletedUID(resource Resource, id object.ID) types.UID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.getKindCache(resource, id.Namespace).completed[id]
}

// Observe notes an object that has been dealt with, perhaps ahead of the watch.
func (c *Cache) Observe(resource Resource, live object.Live) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kind := c.getKindCache(resource, live.ID.Namespace)
	delete(kind.outsiders, live.ID)
	delete(kind.interrupted, live.ID)
	kind.observeMarks(live)
	live.JSON = nil
	known, found := kind.objects[live.ID]
	switch {
	case IsNewerVersion(live.ResourceVersion, kind.version) && (!found || IsNewerVersion(live.ResourceVersion, known.ResourceVersion)):
		kind.objects[live.ID] = live
	case found && known.Fingerprint == live.Fingerprint:
		known.JSON = nil
		kind.objects[live.ID] = known
	}
}

// Untrack ends the interest in an object that lacks the label.
func (c *Cache) Untrack(id object.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range c.kinds {
		delete(kind.outsiders, id)
		delete(kind.interrupted, id)
		delete(kind.completed, id)
	}
}

// Select returns the labelled objects that pass a test.
func (c *Cache) Select(test func(object.Live) bool) []object.Live {
	c.mu.Lock()
	defer c.mu.Unlock()
	var selected []object.Live
	for _, kind := range c.kinds {
		for _, live := range kind.objects {
			if test(live) {
				selected = append(selected, live)
			}
		}
	}
	return selected
}

// ListKeptDependentKinds returns the kinds in which a managed object has had both an owner and a keep mark.
func (c *Cache) ListKeptDependentKinds() (kinds []schema.GroupKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range c.kinds {
		if kind.hasKeptDependents {
			kinds = append(kinds, kind.resource.GroupKind())
		}
	}
	return kinds
}

// IsNewerVersion orders resourceVersions. Those that cannot be ordered, as from some
// aggregated servers, count as newer.
func IsNewerVersion(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

func (k *kindCache) OnList(items [][]byte, version string) {
	objects := make(map[object.ID]object.Live, len(items))
	for _, item := range items {
		if live, err := object.ReadLive(k.resource.GroupKind(), item, k.key); err == nil {
			objects[live.ID] = live
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	old, first := k.objects, k.version == "" && len(k.objects) == 0
	k.objects, k.version = objects, version
	for _, live := range objects {
		k.observeMarks(live)
	}
	if first {
		return
	}
	for id := range old {
		if _, found := objects[id]; !found {
			k.changed(id)
		}
	}
	for _, live := range objects {
		k.put(old[live.ID], live)
	}
}

func (k *kindCache) OnChange(item []byte, deleted bool) {
	live, err := object.ReadLive(k.resource.GroupKind(), item, k.key)
	if err != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.version = live.ResourceVersion
	known, found := k.objects[live.ID]
	switch {
	case found && !IsNewerVersion(live.ResourceVersion, known.ResourceVersion):
	case deleted:
		delete(k.objects, live.ID)
		if live.ID.GroupKind() == object.Job && !isJobFinished(item) {
			k.interrupted[live.ID] = true
		} else if live.ID.GroupKind() == object.Job && live.Health.Status == "" {
			k.completed[live.ID] = live.UID
		}
		k.changed(live.ID)
	default:
		k.put(known, live)
	}
}

func (k *kindCache) observeMarks(live object.Live) {
	k.hasKeptDependents = k.hasKeptDependents || (live.Marks.Keep || live.Marks.ConfirmPrune) && live.HasOwners
}

func (k *kindCache) put(known, live object.Live) {
	k.observeMarks(live)
	if known.Fingerprint != live.Fingerprint {
		k.changed(live.ID)
	} else if known.JSON == nil {
		live.JSON = nil
	}
	if known.Fingerprint == live.Fingerprint && known.Health.Status != live.Health.Status {
		k.ailed(live.ID)
	}
	k.objects[live.ID] = live
}

func isJobFinished(item []byte) bool {
	var job batchv1.Job
	return json.Unmarshal(item, &job) != nil || slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}
