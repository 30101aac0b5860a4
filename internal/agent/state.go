package agent

import (
	"context"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// storedState is what the watch has said about a sync's ConfigMaps since they were last checked.
type storedState struct {
	// versions holds the newest resourceVersion of the head, under "", and of each part.
	versions map[string]string
	// checkAfter keeps two agents of one name from rewriting each other's inventory flat out.
	checkAfter time.Time
}

// stateWatch follows the agent's own ConfigMaps: the control ConfigMap for
// commands, and the inventories in case someone deletes or edits one.
type stateWatch struct {
	*agent
	ctx context.Context //nolint:containedctx // The watch outlives the call that starts it.
}

func (a *agent) watchState(ctx context.Context) error {
	query := cluster.Query{Namespace: a.Config.Namespace, Labels: a.store.GetSelector(), MetadataOnly: true}
	return a.watches[0].Ensure(ctx, cluster.ConfigMaps, query, stateWatch{a, ctx})
}

func (w stateWatch) OnList(items [][]byte, version string) {
	listed := map[string]bool{}
	for _, item := range items {
		meta, _ := object.DecodeMetadata(item)
		if role, subject := w.store.ParseName(meta.Name); role == inventory.RolePart || role == inventory.RoleInventory {
			listed[subject] = true
		}
		w.OnChange(item, false)
	}
	// What a list lacks was deleted while nobody watched.
	w.post(func() {
		if len(w.control.Suspensions) > 0 {
			w.readControl()
		}
		for name, s := range w.syncs {
			if !listed[name] {
				s.stored.note("", version)
			}
			for _, part := range s.parts {
				if !listed[name+"."+part] {
					s.stored.note(part, version)
				}
			}
			w.checkStored(s)
		}
	})
}

func (w stateWatch) OnChange(item []byte, deleted bool) {
	meta, _ := object.DecodeMetadata(item)
	switch role, subject := w.store.ParseName(meta.Name); role {
	case inventory.RoleControl:
		w.post(w.readControl)
	case inventory.RoleInventory, inventory.RolePart:
		name, part, _ := strings.Cut(subject, ".")
		w.post(func() {
			if s := w.syncs[name]; s != nil {
				s.stored.note(part, meta.ResourceVersion)
				w.checkStored(s)
			}
		})
	case inventory.RoleSource:
		w.post(func() {
			if src := w.sources[subject]; src != nil && deleted {
				src.stored = inventory.Source{}
			}
		})
	case inventory.RoleConfig:
		if deleted {
			w.post(func() { w.published = "" })
		}
	case inventory.RoleKey, inventory.RoleLeader:
	}
}

func (st *storedState) note(part, version string) {
	if st.versions == nil {
		st.versions = map[string]string{}
	}
	st.versions[part] = version
}

// checkStored has a sync look at its inventory if that changed after its own last write.
func (a *agent) checkStored(s *syncState) {
	const pause = time.Second
	if s.busy {
		return
	}
	record := s.syncer.Record()
	s.parts = record.Parts()
	touched := false
	for _, part := range append([]string{""}, s.parts...) {
		version, changed := s.stored.versions[part]
		touched = touched || changed && record.IsStored() && cluster.IsNewerVersion(version, record.ResourceVersion())
	}
	s.stored.versions = nil
	if touched {
		time.AfterFunc(time.Until(s.stored.checkAfter), func() {
			a.post(func() {
				s.next.inventoryTouched = true
				a.wake(a.syncs[s.name])
			})
		})
		s.stored.checkAfter = time.Now().Add(pause)
	}
}
