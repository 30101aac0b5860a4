package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/object"
)

const (
	headKey = "inventory.json"
	partKey = "part"
)

// Record is the stored form of one sync's inventory. It is not safe for
// concurrent use.
type Record struct {
	store *Store
	// meta is the head's. It has no resourceVersion while nothing is stored.
	meta  metav1.ObjectMeta
	text  string // the digest of the head's text
	saved Inventory
	// unreadable is why the stored head must be left alone.
	unreadable error

	parts []string
	// base is the entries that the parts hold.
	base map[object.ID]*Entry
	// spare are stored parts that the head may no longer name.
	spare []string
	// stale is whether the stored form may differ from saved.
	stale bool
}

// NewRecord returns the record of a sync that has no inventory yet.
func (s *Store) NewRecord(sync string) *Record {
	return &Record{store: s, meta: s.buildObjectMeta(RoleInventory, sync), saved: New(sync)}
}

// Inventory returns what was last loaded or saved.
func (r *Record) Inventory() Inventory { return r.saved }

// Err says why the stored inventory cannot be used, if it cannot.
func (r *Record) Err() error { return r.unreadable }

// IsStored reports whether the inventory's ConfigMap exists.
func (r *Record) IsStored() bool { return r.meta.ResourceVersion != "" }

// ResourceVersion is that of the head as this record last saw it.
func (r *Record) ResourceVersion() string { return r.meta.ResourceVersion }

// Parts returns the digests of the parts that the head names.
func (r *Record) Parts() []string { return r.parts }

// Reference points at the inventory's ConfigMap.
func (r *Record) Reference() object.Reference { return newReference(r.meta) }

func (r *Record) open(configMap *corev1.ConfigMap, parts map[string][]byte) {
	r.meta, r.text, r.spare = configMap.ObjectMeta, textDigest(configMap), append(r.spare, slices.Collect(maps.Keys(parts))...)
	inv, err := r.decode(configMap.Data[headKey], parts)
	r.markUnreadable(err)
	if err == nil {
		r.saved = inv
	}
}

func (r *Record) decode(text string, parts map[string][]byte) (Inventory, error) {
	h, err := decodeHead(text)
	if err != nil {
		return Inventory{}, err
	}
	if h.Sync != r.saved.Sync {
		return Inventory{}, fmt.Errorf("it is about the sync %q", h.Sync)
	}
	if r.base, err = decodeParts(h.Parts, parts); err != nil {
		return Inventory{}, err
	}
	r.parts = h.Parts
	return h.applyChanges(r.base)
}

func (r *Record) markUnreadable(cause error) {
	r.unreadable = nil
	if cause == nil {
		return
	}
	remedy := "restore it, or delete it and Trueup rebuilds it from the cluster"
	if errors.Is(cause, ErrNewerFormat) {
		remedy = "upgrade Trueup, or delete it and Trueup rebuilds it from the cluster"
	}
	r.unreadable = fmt.Errorf("cannot read the inventory, ConfigMap %s/%s: %w; %s", r.meta.Namespace, r.meta.Name, cause, remedy)
}

// Refresh looks at the stored inventory again, after someone else may have
// touched it. What this record knew stands, and the next Save writes it whole,
// unless the stored one was unreadable and has been restored.
func (r *Record) Refresh(ctx context.Context) error {
	configMap, err := r.store.configMaps().Get(ctx, r.meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		r.meta, r.unreadable = r.store.buildObjectMeta(RoleInventory, r.saved.Sync), nil
		r.clearParts()
		return nil
	}
	if err != nil {
		return fmt.Errorf("get inventory: %w", err)
	}
	if r.unreadable == nil && !r.stale && textDigest(configMap) == r.text && r.hasIntactParts(ctx) {
		r.meta = configMap.ObjectMeta
		return nil
	}
	h, err := decodeHead(configMap.Data[headKey])
	if err == nil && r.unreadable != nil && len(r.saved.Entries) == 0 {
		parts, err := r.getParts(ctx, h.Parts)
		if err == nil {
			r.open(configMap, parts)
		}
		return err
	}
	r.meta = configMap.ObjectMeta
	r.markUnreadable(err)
	r.spare = append(r.spare, h.Parts...)
	r.clearParts()
	return nil
}

func textDigest(configMap *corev1.ConfigMap) string {
	return partDigest([]byte(configMap.Data[headKey]))
}

func (r *Record) hasIntactParts(ctx context.Context) bool {
	parts, err := r.getParts(ctx, r.parts)
	return err == nil && !slices.ContainsFunc(r.parts, func(digest string) bool { return partDigest(parts[digest]) != digest })
}

func (r *Record) getParts(ctx context.Context, digests []string) (map[string][]byte, error) {
	parts := map[string][]byte{}
	for _, digest := range digests {
		part, err := r.store.configMaps().Get(ctx, r.store.buildName(RolePart, r.saved.Sync, digest), metav1.GetOptions{})
		if err == nil {
			parts[digest] = part.BinaryData[partKey]
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("get inventory: %w", err)
		}
	}
	return parts, nil
}

func (r *Record) clearParts() {
	r.spare, r.parts, r.base, r.stale = append(r.spare, r.parts...), nil, nil, true
}

// Save stores an inventory, unless it is what is stored already.
func (r *Record) Save(ctx context.Context, inv Inventory) error {
	if r.unreadable != nil {
		return r.unreadable
	}
	if r.store.pretends {
		r.saved = inv.Clone()
		return nil
	}
	if r.stale || !r.IsStored() || !inv.Equal(r.saved) {
		err := r.write(ctx, inv)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
			// An edit, a deletion, or a write of ours whose answer was lost.
			if err := errors.Join(r.Refresh(ctx), r.unreadable); err != nil {
				return err
			}
			err = r.write(ctx, inv)
		}
		r.stale = err != nil
		if r.stale {
			return fmt.Errorf("save inventory: %w", err)
		}
		r.saved = inv.Clone()
	}
	return r.deleteSpareParts(ctx)
}

func (r *Record) write(ctx context.Context, inv Inventory) error {
	h, small := inv.changesSince(r.base)
	parts, base := r.parts, r.base
	if !small || len(inv.Entries) == 0 {
		var err error
		if parts, err = r.writeParts(ctx, inv); err != nil {
			return err
		}
		h, base = head{Format: Format, Header: inv.Header}, maps.Clone(inv.Entries)
	}
	h.Parts = parts
	text, err := encodeHead(h)
	if err != nil {
		return err
	}

	configMap := &corev1.ConfigMap{ObjectMeta: r.meta, Data: map[string]string{headKey: text}}
	// One empty entry spares the server the tracking of fields.
	configMap.Labels, configMap.ManagedFields = r.store.buildObjectMeta(RoleInventory).Labels, []metav1.ManagedFieldsEntry{{}}
	if r.IsStored() {
		configMap, err = r.store.configMaps().Update(ctx, configMap, metav1.UpdateOptions{})
	} else {
		configMap, err = r.store.configMaps().Create(ctx, configMap, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	r.meta, r.text = configMap.ObjectMeta, textDigest(configMap)
	r.spare, r.parts, r.base = append(r.spare, r.parts...), parts, base
	return nil
}

func (r *Record) writeParts(ctx context.Context, inv Inventory) ([]string, error) {
	if len(inv.Entries) == 0 {
		return nil, nil
	}
	parts, err := encodeParts(inv.ListSorted())
	if err != nil {
		return nil, err
	}
	digests := make([]string, len(parts))
	for i, part := range parts {
		digests[i] = partDigest(part)
		r.spare = append(r.spare, digests[i])
		configMap := &corev1.ConfigMap{
			ObjectMeta: r.store.buildObjectMeta(RolePart, inv.Sync, digests[i]),
			BinaryData: map[string][]byte{partKey: part},
		}
		if _, err := r.store.put(ctx, configMap, false); err != nil {
			return nil, err
		}
	}
	return digests, nil
}

func (r *Record) deleteSpareParts(ctx context.Context) error {
	slices.Sort(r.spare)
	for r.spare = slices.Compact(r.spare); len(r.spare) > 0; r.spare = r.spare[1:] {
		if slices.Contains(r.parts, r.spare[0]) {
			continue
		}
		if err := r.store.delete(ctx, r.store.buildName(RolePart, r.saved.Sync, r.spare[0]), metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// Delete removes the inventory of a sync that has ended.
func (r *Record) Delete(ctx context.Context) error {
	if r.IsStored() {
		options := metav1.NewPreconditionDeleteOptions(string(r.meta.UID))
		if err := r.store.delete(ctx, r.meta.Name, *options); err != nil {
			return err
		}
	}
	r.meta.ResourceVersion, r.saved = "", New(r.saved.Sync)
	r.clearParts()
	return r.deleteSpareParts(ctx)
}
