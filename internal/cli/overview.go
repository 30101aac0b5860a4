package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// unconfigured is the status of an inventory whose sync has left the configuration.
const unconfigured inventory.State = "Unconfigured"

// overview is all that the agent has stored. Its JSON is that of `trueup status`.
type overview struct {
	Agent     string `json:"agent"`
	Namespace string `json:"namespace"`
	// Running is absent if the Lease may not be read.
	Running     *bool                  `json:"running,omitempty"`
	Sources     []sourceOverview       `json:"sources"`
	Suspensions []inventory.Suspension `json:"suspensions,omitempty"`
	// Syncs has those that need attention first.
	Syncs []syncOverview `json:"syncs"`

	contents inventory.Contents
}

type sourceOverview struct {
	Name     string `json:"name"`
	Revision string `json:"revision,omitempty"`
	Error    string `json:"error,omitempty"`
}

type syncOverview struct {
	Name    string              `json:"name"`
	Source  string              `json:"source,omitempty"`
	Path    string              `json:"path,omitempty"`
	Mode    sync.Mode           `json:"mode,omitempty"`
	Status  inventory.State     `json:"status"`
	Message string              `json:"message,omitempty"`
	Health  object.HealthStatus `json:"health,omitempty"`
	Ailing  string              `json:"ailing,omitempty"`
	// Revision is the last one that the cluster is known to have got.
	Revision string        `json:"revision,omitempty"`
	Objects  int           `json:"objects"`
	Drift    []activeDrift `json:"drift,omitempty"`
	Held     []report.Hold `json:"held,omitempty"`
	// PendingPrune were removed from Git, and are pruned with no approval. Orphaned were removed while the sync does not prune.
	PendingPrune []string `json:"pendingPrune,omitempty"`
	Orphaned     []string `json:"orphaned,omitempty"`

	stored inventory.Status
	// isAilingSensitive is whether the unhealthy object has secret values.
	isAilingSensitive bool
	// notable counts the drift that is not routine.
	notable int
}

type activeDrift struct {
	Object  object.ID     `json:"object"`
	Field   string        `json:"field,omitempty"`
	Type    drift.Type    `json:"type"`
	Manager string        `json:"manager"`
	Action  policy.Action `json:"action"`
	Since   time.Time     `json:"since"`

	routine bool
}

func (o overview) isAgentStopped() bool { return o.Running != nil && !*o.Running }

func (s *session) loadOverview(ctx context.Context) (o overview, err error) {
	o = overview{Agent: s.agent.Name, Namespace: s.agent.Namespace, Syncs: []syncOverview{}}
	if o.contents, err = s.load(ctx); err != nil {
		return o, err
	}
	if leader, err := cluster.NewLease(s.client, s.store.GetLeaseMeta()).GetHolder(ctx); err == nil {
		o.Running = new(leader != "")
	}
	config, err := settings.DecodePublished(cmp.Or(o.contents.Config, s.published))
	if err != nil {
		return o, err
	}
	for _, source := range config.Sources {
		record := o.contents.Sources[source.Name]
		o.Sources = append(o.Sources, sourceOverview{source.Name, record.Revision, record.Error})
	}
	o.Suspensions = o.contents.Control.WithoutExpired(time.Now()).Suspensions
	modes := map[[2]string]sync.Mode{}
	for _, entry := range config.Syncs {
		modes[[2]string{entry.Source, entry.Path}] = entry.Mode
	}
	for name, record := range o.contents.Records {
		if inv := record.Inventory(); record.Err() != nil {
			o.Syncs = append(o.Syncs, syncOverview{Name: name, Status: inventory.Failed, Message: record.Err().Error()})
		} else if record.IsStored() {
			// An inventory with no pattern holds orphans.
			mode := modes[[2]string{inv.Source, inv.Pattern}]
			o.Syncs = append(o.Syncs, buildSyncOverview(inv, o.contents.Sources[inv.Source], inv.Pattern == "" || mode != ""))
			o.Syncs[len(o.Syncs)-1].Mode = mode
		}
	}
	slices.SortFunc(o.Syncs, func(a, b syncOverview) int {
		return cmp.Or(cmp.Compare(a.getSortRank(), b.getSortRank()), cmp.Compare(a.Name, b.Name))
	})
	return o, nil
}

func buildSyncOverview(inv inventory.Inventory, source inventory.Source, configured bool) syncOverview {
	o := syncOverview{
		Name: inv.Sync, Source: inv.Source, Path: inv.Dir, Status: cmp.Or(inv.Status.State, inventory.Progressing), Message: inv.Status.Message,
		Health: inv.Status.Health, Revision: inv.Render.Revision, Objects: len(inv.Entries), stored: inv.Status,
	}
	if inv.Status.UnhealthyObject.Name != "" {
		entry := inv.Entries[inv.Status.UnhealthyObject]
		o.Ailing, o.isAilingSensitive = inv.Status.UnhealthyObject.String(), entry == nil || entry.Sensitive || len(entry.Fields) == 0
	}
	if !configured {
		return syncOverview{Name: o.Name, Source: o.Source, Path: o.Path, Status: unconfigured, Revision: o.Revision, Objects: o.Objects}
	}
	// A commit that does not touch a sync is recorded only with its source.
	if o.Status != inventory.Failed && o.Status != inventory.Progressing {
		o.Revision = cmp.Or(source.Revision, o.Revision)
	}
	if inv.Status.Pending > 0 {
		o.Revision = ""
	}
	if inv.Status.Hold != "" {
		o.Held = report.ListHolds(inv)
	}
	for _, entry := range inv.ListSorted() {
		if entry.Unpruned && len(entry.GetHolds()) == 0 && (entry.Removal == nil || len(entry.Removal.Approved) == 0) {
			o.Orphaned = append(o.Orphaned, entry.String())
		} else if entry.Removal != nil && !entry.IsDeletionHeld() {
			o.PendingPrune = append(o.PendingPrune, entry.String())
		}
		for _, d := range entry.Drift {
			if d.Action != policy.Ignore && entry.Removal == nil {
				o.Drift = append(o.Drift, activeDrift{entry.ID, d.Path, d.Type, d.Manager, d.Action, d.Since, d.IsControllerAddition()})
				if !d.IsControllerAddition() {
					o.notable++
				}
			}
		}
	}
	return o
}

// diagnose adds to the first few unhealthy syncs why their objects are so now, if those can be read.
func (s *session) diagnose(ctx context.Context, syncs []syncOverview) {
	const few = 10
	var group errgroup.Group
	for i, asked := 0, 0; i < len(syncs) && asked < few; i++ {
		if syncs[i].Ailing == "" {
			continue
		}
		asked++
		group.Go(func() error {
			id := syncs[i].stored.UnhealthyObject
			if err := s.client.Mapper.Refresh(ctx, time.Time{}); err != nil {
				return err
			}
			resource, err := s.client.Mapper.Find(id.GroupKind().WithVersion(""))
			if err != nil {
				return err
			}
			data, err := s.client.Get(ctx, resource, id)
			if live, _ := object.ReadLive(id.GroupKind(), data, nil); live.Health.Reason != "" {
				syncs[i].Ailing += ": " + live.Health.GetReason(id, syncs[i].isAilingSensitive)
			}
			return err
		})
	}
	_ = group.Wait()
}

// getSortRank is lower the more a sync needs attention.
func (o syncOverview) getSortRank() int {
	return slices.Index([]bool{
		o.Status == inventory.Failed, o.Health == object.Degraded, o.Status == inventory.Held, o.Status == inventory.Conflict,
		o.Status == inventory.Suspended, o.notable+len(o.Orphaned) > 0, o.Status == inventory.Progressing, o.Health == object.Unready, o.Status == unconfigured, true,
	}, true)
}

func (o syncOverview) isNominal() bool { return o.getSortRank() == syncOverview{}.getSortRank() }

// waitUntilDone looks until there is nothing left to wait for, and says what for on the way.
func (s *session) waitUntilDone(ctx context.Context, timeout time.Duration, waitsFor func(overview) (string, error)) error {
	const initialDelay, reminder = time.Second, 30 * time.Second
	began, said, saidAt := time.Now(), "", time.Time{}
	for {
		asked := time.Now()
		o, err := s.loadOverview(ctx)
		what := fmt.Sprint("an answer from the cluster: ", err)
		if err == nil {
			if what, err = waitsFor(o); what == "" || err != nil {
				return err
			}
			if o.isAgentStopped() {
				what = "the agent, which is not running"
			}
		}
		if time.Since(began) >= timeout {
			return fmt.Errorf("%w after %s, still waiting for %s", errTimedOut, timeout, what)
		}
		if time.Since(began) > initialDelay && (what != said || time.Since(saidAt) > reminder) {
			s.err.printParagraph(faint, 0, fmt.Sprintf("%s: waiting for %s", time.Since(began).Round(time.Second), what))
			said, saidAt = what, time.Now()
		}
		// A large agent's inventories are not read flat out.
		select {
		case <-time.After(min(50*time.Millisecond+time.Since(began)/20, 2*time.Second) + 2*time.Since(asked)):
		case <-ctx.Done():
			return fmt.Errorf("interrupted while waiting for %s", what)
		}
	}
}

var errTimedOut = errors.New("gave up")

// waitForAcknowledgement waits for the agent to act on a request that is stored.
// It reports false, and says so, if the agent is not there to do that.
func (s *session) waitForAcknowledgement(ctx context.Context, timeout time.Duration, waitsFor func(overview) string) (done bool, err error) {
	if timeout > 0 {
		err = s.waitUntilDone(ctx, timeout, func(o overview) (string, error) {
			if o.isAgentStopped() {
				return "", nil
			}
			what := waitsFor(o)
			done = what == ""
			return what, nil
		})
	}
	if errors.Is(err, errTimedOut) {
		return false, fmt.Errorf("%w; the request is stored, and may yet take effect", err)
	}
	if timeout <= 0 {
		s.err.printParagraph(plain, 0, "The request is stored.")
	} else if err == nil && !done {
		s.err.printParagraph(yellow, 0, "The request is stored, and takes effect when the agent next runs.")
	}
	return done, err
}
