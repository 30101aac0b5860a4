package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/object"
)

// Dependents finds the protected objects that garbage collection would delete along with an owner.
//
// The API server has no index by owner, so a search starts from the protected objects and follows their
// owner references upwards. It costs one metadata list for each kind, which all deletions in a namespace share.
// It is safe for concurrent use.
type Dependents struct {
	client *Client
	// fallback lists what client may not. It is nil if there are no further rights.
	fallback *Dependents
	classify Classifier
	listings sharedResults[collection, listing]
	graphs   sharedResults[string, *object.OwnerGraph]
}

// Classifier returns why an object must not be deleted by cascade.
type Classifier func(object.ID, metav1.ObjectMeta) object.Protection

// NewDependents returns a finder that reads with the rights of client, and where those end with fallback, which may be nil.
func NewDependents(client *Client, fallback *Dependents, classify Classifier) *Dependents {
	return &Dependents{client: client, fallback: fallback, classify: classify}
}

// listing is what a search keeps of one collection.
type listing struct {
	protected []object.Dependent
	owners    map[types.UID][]metav1.OwnerReference
	// isDenied is whether RBAC forbids the list.
	isDenied bool
}

// BuildGraph returns the protected objects of the given kinds with their transitive owners. namespace is "" for
// the whole cluster. It reuses only what was read after since.
func (d *Dependents) BuildGraph(ctx context.Context, namespace string, kinds []schema.GroupKind, since time.Time) (*object.OwnerGraph, error) {
	return d.graphs.get(fmt.Sprint(namespace, kinds), since, func() (*object.OwnerGraph, error) {
		listings, err := d.listKinds(ctx, namespace, kinds, since)
		if err != nil {
			return nil, err
		}
		graph := object.NewOwnerGraph()
		if i := slices.Index(kinds, object.PersistentVolumeClaim); i >= 0 && listings[i].isDenied {
			graph.UnreadableKind = kinds[i]
		}
		for _, found := range listings {
			for _, dependent := range found.protected {
				owners, err := d.listOwners(ctx, graph, namespace, found.owners[dependent.UID], since)
				if err != nil {
					return nil, err
				}
				graph.Add(dependent, owners)
			}
		}
		return graph, nil
	})
}

func (d *Dependents) listKinds(ctx context.Context, namespace string, kinds []schema.GroupKind, since time.Time) ([]listing, error) {
	const maxConcurrentLists = 8
	listings := make([]listing, len(kinds))
	var group errgroup.Group
	group.SetLimit(maxConcurrentLists)
	for i, kind := range kinds {
		if resource, err := d.client.Mapper.Find(kind.WithVersion("")); err == nil {
			group.Go(func() (err error) {
				listings[i], err = d.list(ctx, resource, namespace, since)
				return err
			})
		}
	}
	return listings, group.Wait()
}

// listOwners returns the given owners, and theirs at any depth. It records a kind that it cannot read in graph.
func (d *Dependents) listOwners(ctx context.Context, graph *object.OwnerGraph, namespace string, direct []metav1.OwnerReference, since time.Time) ([]metav1.OwnerReference, error) {
	owners := slices.Clone(direct)
	for i := 0; i < len(owners); i++ {
		kind := object.GetOwnerKind(owners[i])
		resource, err := d.client.Mapper.Resolve(ctx, kind.WithVersion(""), since)
		if errors.Is(err, ErrUnknownKind) {
			continue
		}
		var found listing
		if err == nil {
			found, err = d.list(ctx, resource, namespace, since)
		}
		if found.isDenied || errors.Is(err, ErrGroupUnavailable) {
			graph.UnreadableKind = cmp.Or(graph.UnreadableKind, kind)
		} else if err != nil {
			return nil, err
		}
		for _, next := range found.owners[owners[i].UID] {
			if !slices.ContainsFunc(owners, func(known metav1.OwnerReference) bool { return known.UID == next.UID }) {
				owners = append(owners, next)
			}
		}
	}
	return owners, nil
}

func (d *Dependents) list(ctx context.Context, resource Resource, namespace string, since time.Time) (listing, error) {
	if namespace != "" && !resource.Namespaced {
		// A namespaced object cannot own a cluster-scoped one.
		return listing{}, nil
	}
	return d.listings.get(collection{resource, namespace}, since, func() (listing, error) {
		found := listing{owners: map[types.UID][]metav1.OwnerReference{}}
		_, err := d.client.List(ctx, resource, Query{Namespace: namespace, MetadataOnly: true}, func(item []byte) bool {
			meta, _ := object.DecodeMetadata(item)
			if len(meta.OwnerReferences) > 0 {
				found.owners[meta.UID] = meta.OwnerReferences
			}
			id := object.NewID(resource.GroupKind(), meta)
			// A StatefulSet's retention policy also reaches claims that have no owner yet.
			if len(meta.OwnerReferences) > 0 || id.GroupKind() == object.PersistentVolumeClaim {
				if protection := d.classify(id, meta); protection != object.Unprotected {
					found.protected = append(found.protected, object.Dependent{ID: id, UID: meta.UID, Protection: protection})
				}
			}
			return true
		})
		if found.isDenied = apierrors.IsForbidden(err); found.isDenied && d.fallback != nil {
			return d.fallback.list(ctx, resource, namespace, since)
		}
		if found.isDenied || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
			return found, nil
		}
		return found, err
	})
}
