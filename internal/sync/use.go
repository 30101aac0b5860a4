package sync

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	gosync "sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// usage is what still depends on an object.
type usage struct {
	holds inventory.Holds
	// waitsFor describes dependents that go away with no approval.
	waitsFor string
}

// checkUsage looks for what is in a Namespace, is of a CRD's kind, or uses a generated object.
func (t *pruneTask) checkUsage(ctx context.Context, allowsDataLoss bool) (usage, error) {
	switch kind := t.ID.GroupKind(); {
	case kind == object.Namespace:
		return t.checkNamespace(ctx, allowsDataLoss)
	case kind == object.CRD:
		return t.checkInstances(ctx, allowsDataLoss)
	case t.ID.GetUnhashedName() != t.ID.Name && t.pass.DryRun == nil && !t.isDeferred():
		return t.checkPods(ctx)
	}
	return usage{}, nil
}

// checkPods waits while a Pod of the old rollout may still need a generated object.
func (t *pruneTask) checkPods(ctx context.Context) (found usage, err error) {
	query := cluster.Query{Namespace: t.ID.Namespace, Fields: "status.phase!=Succeeded,status.phase!=Failed"}
	name := object.Encode(t.ID.Name)
	_, err = t.pass.Client.List(ctx, cluster.Pods, query, func(pod []byte) bool {
		if bytes.Contains(pod, name) {
			found.waitsFor = fmt.Sprintf("the Pods that still use %s", t.ID)
		}
		return found.waitsFor == ""
	})
	return found, err
}

func (t *pruneTask) checkNamespace(ctx context.Context, allowsDataLoss bool) (usage, error) {
	resources, unavailable, err := t.pass.listStoredResources(ctx, t.pass.began)
	if err != nil {
		return usage{}, err
	}
	resources = slices.DeleteFunc(resources, func(r cluster.Resource) bool { return !r.Namespaced })
	found, err := t.checkContents(ctx, resources, t.ID.Name, inventory.NamespaceInUse, allowsDataLoss)
	if len(unavailable) > 0 && !allowsDataLoss {
		found = usage{holds: append(found.holds, inventory.ContentsUnknown.WithCause("the API group "+unavailable[0]+" does not answer"))}
	}
	return found, err
}

func (t *pruneTask) isNamespaced(owner metav1.OwnerReference) bool {
	resource, err := t.pass.Client.Mapper.Find(object.GetOwnerKind(owner).WithVersion(""))
	return err == nil && resource.Namespaced
}

func (t *pruneTask) checkInstances(ctx context.Context, allowsDataLoss bool) (usage, error) {
	crd, err := object.Decode(t.live.JSON)
	if err != nil {
		return usage{}, err
	}
	resource, err := t.pass.Client.Mapper.Resolve(ctx, object.ReadDefinition(crd).Kind.WithVersion(""), t.pass.began)
	switch {
	case errors.Is(err, cluster.ErrUnknownKind) && allowsDataLoss:
		return usage{}, nil
	case errors.Is(err, cluster.ErrUnknownKind):
		return usage{holds: inventory.Holds{inventory.ContentsUnknown.WithCause("the CRD serves no version")}}, nil
	case err != nil:
		return usage{}, err
	}
	return t.checkContents(ctx, []cluster.Resource{resource}, "", inventory.KindInUse, allowsDataLoss)
}

// contents are the objects that would be deleted along with a Namespace or a CRD.
type contents struct {
	mu gosync.Mutex
	// occupants are by their protection. pruned are being pruned anyway.
	occupants map[object.Protection][]object.ID
	pruned    []object.ID
	err       error
}

// checkContents holds the deletion for the objects that would go with it, and names the protected ones first.
// For one that is being pruned anyway, it only waits: that may yet be held. With allowsDataLoss only a keep mark counts.
func (t *pruneTask) checkContents(ctx context.Context, resources []cluster.Resource, namespace string, reason inventory.HoldReason, allowsDataLoss bool) (usage, error) {
	c := contents{occupants: map[object.Protection][]object.ID{}}
	inParallel(t.pass.stop, resources, func(resource cluster.Resource) {
		_, err := t.pass.Client.List(ctx, resource, cluster.Query{Namespace: namespace, MetadataOnly: true}, func(item []byte) bool {
			meta, _ := object.DecodeMetadata(item)
			t.classifyContent(&c, object.NewID(resource.GroupKind(), meta), meta, allowsDataLoss)
			return true
		})
		c.mu.Lock()
		defer c.mu.Unlock()
		if !allowsDataLoss || !cluster.IsDenied(err) {
			c.err = cmp.Or(c.err, err)
		}
	})
	var found usage
	if data := c.occupants[object.ProtectedData]; len(data) > 0 {
		found.holds = append(found.holds, reason.WithCause(plan.JoinIDs(data)))
	} else if others := c.occupants[object.Unprotected]; len(others) > 0 {
		found.holds = append(found.holds, reason.WithCause(slices.MinFunc(others, object.Compare).String()))
	}
	if kept := c.occupants[object.ProtectedByMark]; len(kept) > 0 {
		found.holds = append(found.holds, inventory.CascadesToKept.WithCause(plan.JoinIDs(kept)))
	}
	if len(found.holds) == 0 && len(c.pruned) > 0 {
		found.waitsFor = fmt.Sprintf("%s to go before %s", slices.MinFunc(c.pruned, object.Compare), t.ID)
	}
	// An approval must not cover what a failed list would have shown.
	if len(found.holds) > 0 && c.err != nil {
		found.holds, c.err = append(found.holds, inventory.ContentsUnknown.WithCause(cluster.DescribeError(c.err))), nil
	}
	return found, cmp.Or(c.err, t.pass.stop.Err())
}

func (t *pruneTask) classifyContent(c *contents, id object.ID, meta metav1.ObjectMeta, allowsDataLoss bool) {
	protection := t.pass.ClassifyDependent(id, meta)
	isIgnorable := protection == object.Unprotected && t.ID.GroupKind() == object.Namespace && plan.IsIgnorableInNamespace(id, meta, t.isNamespaced)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case isIgnorable || t.pass.DryRun.Deleted(id) || allowsDataLoss && protection != object.ProtectedByMark:
	case protection != object.ProtectedByMark && t.isBeingPruned(id):
		c.pruned = append(c.pruned, id)
	default:
		c.occupants[protection] = append(c.occupants[protection], id)
	}
}

// isBeingPruned is safe while a rank is pruned, as the inventory changes only between
// ranks. What is held along with the container would be approved along with it.
func (t *pruneTask) isBeingPruned(id object.ID) bool {
	if entry := t.pass.inventory.Entries[id]; entry != nil {
		return entry.Removal != nil && (!entry.IsDeletionHeld() || len(t.doubts) > 0)
	}
	return t.pass.Ownership.IsBeingPruned(id)
}
