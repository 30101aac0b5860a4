package inventory

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/trueup-dev/trueup/internal/object"
)

// Source is the record of one source. It holds the revision once, so that a
// commit writes nothing for the syncs that it does not touch.
type Source struct {
	// Revision is the last one that every sync has been through.
	Revision string
	// Origin stands for the URL that it came from.
	Origin object.Digest
	// Inventories is how many the source had then. Fewer means that one was lost.
	Inventories int
	// Fetched is the last request to poll that Revision or Error answers.
	Fetched int64
	// Error is why the last poll failed.
	Error string
	// Commits is the JSON of Revision's commit and those of its submodules, to detect a source that goes back in time.
	Commits string
	// Renderer identifies the build of Trueup that rendered Revision.
	Renderer string
	// Jobs is the JSON of the entries of Jobs that have a TTL. The cluster has no other trace of those, so this copy must outlive an inventory.
	Jobs string
	// KeptKinds lists, as KIND.GROUP parted by spaces, the further kinds to search for dependents.
	KeptKinds string
	// RewoundSyncs lists the syncs that have not rendered since the source went back in time, parted by spaces.
	RewoundSyncs string
	Reference    object.Reference
}

func decodeSource(configMap *corev1.ConfigMap) Source {
	// A garbled count only costs the search for orphans.
	count, _ := strconv.Atoi(configMap.Data["inventories"])
	fetched, _ := strconv.ParseInt(configMap.Data["fetched"], 10, 64)
	return Source{
		Revision: configMap.Data["revision"], Origin: object.Digest(configMap.Data["origin"]), Inventories: count, Fetched: fetched, Error: configMap.Data["error"],
		Commits: configMap.Data["commits"], Renderer: configMap.Data["renderer"], Jobs: configMap.Data["jobs"],
		KeptKinds: configMap.Data["keptKinds"], RewoundSyncs: configMap.Data["rewoundSyncs"], Reference: newReference(configMap.ObjectMeta),
	}
}

// SaveSource stores a source's record, and returns it as stored.
func (s *Store) SaveSource(ctx context.Context, name string, source Source) (Source, error) {
	configMap, err := s.put(ctx, &corev1.ConfigMap{
		ObjectMeta: s.buildObjectMeta(RoleSource, name),
		Data: map[string]string{
			"revision": source.Revision, "origin": string(source.Origin), "inventories": strconv.Itoa(source.Inventories),
			"fetched": strconv.FormatInt(source.Fetched, 10), "error": source.Error,
			"commits": source.Commits, "renderer": source.Renderer, "jobs": source.Jobs, "keptKinds": source.KeptKinds, "rewoundSyncs": source.RewoundSyncs,
		},
	}, source.Reference.UID != "")
	if err != nil {
		return Source{}, fmt.Errorf("save the revision of source %s: %w", name, err)
	}
	return decodeSource(configMap), nil
}

// GetSourceReference points at a source's record, whether or not it exists.
func (s *Store) GetSourceReference(name string) object.Reference {
	return newReference(s.buildObjectMeta(RoleSource, name))
}
