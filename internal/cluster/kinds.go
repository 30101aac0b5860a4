package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// Resource is where the server serves one version of a kind.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Resources that every cluster has.
var (
	ConfigMaps = Resource{schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, "configmaps", true}
	Pods       = Resource{schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, "pods", true}
	CRDs       = Resource{schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}, "customresourcedefinitions", false}
)

// ErrUnknownKind is a kind, or a version of it, that the server does not list.
var ErrUnknownKind = errors.New("the cluster does not serve")

// ErrGroupUnavailable is an API group whose aggregated server does not answer.
var ErrGroupUnavailable = errors.New("does not answer")

// ResourceMapper is what discovery last said. It is safe for concurrent use.
type ResourceMapper struct {
	discovery *discovery.DiscoveryClient
	// refreshing lets one refresh answer all who were waiting for it.
	refreshing sync.Mutex
	catalogue  atomic.Pointer[discoveryIndex]
}

type discoveryIndex struct {
	asked time.Time
	// kinds lists the preferred version first.
	kinds map[schema.GroupKind][]Resource
	// stored are the kinds whose objects can be listed and deleted.
	stored []Resource
	// aliases hold the first kind that has each of kubectl's names, such as deploy or deployments.apps.
	aliases map[string]Resource
	// down are the groups whose servers did not answer.
	down []string
}

// Refresh asks the server again, unless it has been asked since the given time.
func (k *ResourceMapper) Refresh(ctx context.Context, since time.Time) error {
	k.refreshing.Lock()
	defer k.refreshing.Unlock()
	if known := k.catalogue.Load(); known != nil && known.asked.After(since) {
		return nil
	}
	next := &discoveryIndex{asked: time.Now(), kinds: map[schema.GroupKind][]Resource{}, aliases: map[string]Resource{}}
	groups, lists, err := k.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return fmt.Errorf("discover kinds: %w", err)
	}
	for version := range failed {
		next.down = append(next.down, version.Group)
	}
	slices.Sort(next.down)
	byVersion := map[string]*metav1.APIResourceList{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			if list := byVersion[version.GroupVersion]; list != nil {
				next.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, list.APIResources)
			}
		}
	}
	k.catalogue.Store(next)
	return nil
}

func (c *discoveryIndex) add(version schema.GroupVersion, resources []metav1.APIResource) {
	for _, found := range resources {
		if strings.Contains(found.Name, "/") {
			continue
		}
		resource := Resource{version.WithKind(found.Kind), found.Name, found.Namespaced}
		kind := resource.GroupKind()
		if len(c.kinds[kind]) == 0 && slices.Contains(found.Verbs, "list") && slices.Contains(found.Verbs, "delete") {
			c.stored = append(c.stored, resource)
		}
		c.kinds[kind] = append(c.kinds[kind], resource)
		for _, name := range append([]string{found.Name, strings.ToLower(found.Kind)}, found.ShortNames...) {
			for _, alias := range []string{name, name + "." + version.Group} {
				c.aliases[alias] = cmp.Or(c.aliases[alias], resource)
			}
		}
	}
}

// Find returns a kind's resource as last discovered. An empty version stands
// for the preferred one.
func (k *ResourceMapper) Find(kind schema.GroupVersionKind) (Resource, error) {
	known := k.catalogue.Load()
	for _, resource := range known.kinds[kind.GroupKind()] {
		if kind.Version == "" || kind.Version == resource.Version {
			return resource, nil
		}
	}
	if slices.Contains(known.down, kind.Group) {
		return Resource{}, fmt.Errorf("the server of the API group %s %w; see kubectl get apiservices", kind.Group, ErrGroupUnavailable)
	}
	if versions := k.ListVersions(kind.GroupKind()); len(versions) > 0 {
		return Resource{}, fmt.Errorf("%w version %s of %s; change apiVersion to use %s", ErrUnknownKind, kind.Version, kind.GroupKind(), strings.Join(versions, " or "))
	}
	return Resource{}, fmt.Errorf("%w the kind %s; add its CRD, or correct apiVersion and kind", ErrUnknownKind, kind.GroupKind())
}

// FindByName returns the kind that a name stands for in kubectl.
func (k *ResourceMapper) FindByName(name string) (Resource, bool) {
	resource, found := k.catalogue.Load().aliases[strings.ToLower(name)]
	return resource, found
}

// Resolve is Find, with a Refresh on a miss.
func (k *ResourceMapper) Resolve(ctx context.Context, kind schema.GroupVersionKind, since time.Time) (Resource, error) {
	if resource, err := k.Find(kind); err == nil {
		return resource, nil
	}
	if err := k.Refresh(ctx, since); err != nil {
		return Resource{}, err
	}
	return k.Find(kind)
}

// ListVersions returns the versions in which a kind is served.
func (k *ResourceMapper) ListVersions(kind schema.GroupKind) []string {
	var versions []string
	for _, resource := range k.catalogue.Load().kinds[kind] {
		versions = append(versions, resource.Version)
	}
	return versions
}

// ListStoredResources returns every kind that keeps objects, and the groups that could not be asked.
func (k *ResourceMapper) ListStoredResources() (resources []Resource, down []string) {
	known := k.catalogue.Load()
	return known.stored, known.down
}
