package cluster

import (
	"cmp"
	"context"

	"github.com/trueup-dev/trueup/internal/object"
)

// Track follows an object that lacks the agent's label, such as one in
// conflict at adoption, or with no UID one that is absent. When it changes, Get gives it with no fingerprint.
func (c *Cache) Track(ctx context.Context, resource Resource, live object.Live) error {
	c.mu.Lock()
	handler := unlabeledObjects{c.getKindCache(resource, live.ID.Namespace)}
	live.JSON = nil
	handler.outsiders[live.ID] = live
	c.mu.Unlock()

	if err := c.watches.Ensure(ctx, resource, Query{Namespace: handler.scope, MetadataOnly: true}, handler); err != nil {
		return err
	}
	// The watch may have passed a change since the object was read.
	data, err := c.watches.client.Get(ctx, resource, live.ID)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	handler.recordObject(live.ID, getResourceVersion(data))
	return nil
}

type unlabeledObjects struct {
	*kindCache
}

func (o unlabeledObjects) identify(item []byte) (object.ID, string) {
	meta, _ := object.DecodeMetadata(item)
	return object.NewID(o.resource.GroupKind(), meta), meta.ResourceVersion
}

func (o unlabeledObjects) OnList(items [][]byte, _ string) {
	versions := make(map[object.ID]string, len(items))
	for _, item := range items {
		id, version := o.identify(item)
		versions[id] = version
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.outsiders {
		o.recordObject(id, versions[id])
	}
}

func (o unlabeledObjects) OnChange(item []byte, _ bool) {
	id, version := o.identify(item)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recordObject(id, version)
}

// recordObject must be called with the lock held.
func (o unlabeledObjects) recordObject(id object.ID, version string) {
	if known, tracked := o.outsiders[id]; tracked && version != known.ResourceVersion && IsNewerVersion(version, known.ResourceVersion) {
		known.Fingerprint, known.UID = "", cmp.Or(known.UID, "unknown")
		o.outsiders[id] = known
		o.changed(id)
	}
}
