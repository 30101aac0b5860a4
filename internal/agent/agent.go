// Package agent is the daemon. It decides when each source is polled and each
// sync makes a pass, and serves the HTTP endpoints.
//
// One goroutine, the loop, owns the state of all syncs. Polls, renders, passes
// and watches run beside it, and post it what they find.
package agent

import (
	"context"
	"maps"
	"slices"
	gosync "sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// agent is one term of the daemon: it lasts while the process leads, and the
// sources and syncs stay as they are.
type agent struct {
	*daemon
	Config settings.Config
	env    sync.Env
	// views are by ServiceAccount; own is the agent's.
	views    map[types.NamespacedName]cluster.View
	own      cluster.View
	watches  []*cluster.Watches
	store    *inventory.Store
	pool     *render.Pool
	reporter *report.Reporter

	mailbox *mailbox
	// workers are the goroutines that must end before the term does.
	workers gosync.WaitGroup

	// The rest belongs to the loop.
	policy  *policy.Policy
	sources map[string]*sourceState
	syncs   map[string]*syncState
	// waiters are the syncs whose last pass waited for another.
	waiters map[*syncState]bool
	lanes   [laneCount]lane
	control inventory.Control
	// resumption fires when the next suspension runs out.
	resumption *time.Timer
	// published is the configuration that commands see, and toPublish the one in force.
	published, toPublish string
	publishing           bool
	publishAfter         time.Time
	// controlReads counts the requests to read it since the read under way began.
	controlReads int
	// errands counts the requests that the loop has under way.
	errands int
	orphans orphanScan
	// retired is whether the inventories that no sync claims have been put to rest.
	retired bool
	tidy    *time.Timer
}

// runTerm works until the context ends or the configuration needs a new term,
// or with Once until there is nothing left to do.
func (d *daemon) runTerm(parent context.Context, client *cluster.Client) error {
	config := *d.config.Load()
	a := &agent{
		daemon: d, Config: config, policy: config.Policy, store: inventory.NewStore(client.Core, config.Name, config.Namespace),
		env:      sync.Env{Self: plan.Self{Name: config.Name, Namespace: config.Namespace, Referenced: config.ListReferencedObjects()}, Ownership: plan.NewOwnershipIndex()},
		reporter: report.New(d.Log, d.events, d.metrics), pool: render.NewPool(config.Limits.GetRenderLimits()),
		mailbox: newMailbox(), sources: map[string]*sourceState{}, syncs: map[string]*syncState{}, waiters: map[*syncState]bool{},
	}
	if d.preview != nil {
		a.store, a.env.DryRun = a.store.WithDryRun(), d.preview.dryRun
	}
	ctx, stop := context.WithCancel(parent)
	defer func() {
		stop()
		a.workers.Wait()
		for _, watches := range a.watches {
			watches.Wait()
		}
		a.pool.Close()
		a.health.rest()
	}()
	if err := a.open(ctx, client.WithNamespaces(config.Namespaces)); err != nil {
		return err
	}
	d.begun = true
	d.announce()
	d.dropUnusedCaches(config)
	for _, src := range a.sources {
		p := a.newPoller(src)
		a.workers.Go(func() { p.run(ctx) })
	}
	a.loop(ctx)
	if a.Once && parent.Err() == nil {
		return a.verdict()
	}
	return nil
}

// open reads the agent's state from the cluster, and starts to watch it.
func (a *agent) open(ctx context.Context, client *cluster.Client) (err error) {
	if err := client.Mapper.Refresh(ctx, time.Now()); err != nil {
		return err
	}
	var newKey bool
	if a.env.Key, newKey, err = a.store.EnsureKey(ctx); err != nil {
		return err
	}
	contents, err := a.store.Load(ctx)
	if err != nil {
		return err
	}
	if err := a.openViews(ctx, client); err != nil {
		return err
	}
	a.restore(contents, !a.begun && (newKey || a.newKey))
	if a.Once {
		return nil
	}
	return a.watchState(ctx)
}

// restore takes up the state that an earlier run left, if there has been one.
func (a *agent) restore(contents inventory.Contents, firstStart bool) {
	a.control, a.published, a.toPublish = contents.Control.WithoutExpired(time.Now()), contents.Config, a.Config.EncodePublished()
	a.awaitResumption()
	intervals := map[string]time.Duration{}
	for _, source := range a.Config.Sources {
		intervals[source.Name] = *source.Interval
		a.sources[source.Name] = &sourceState{Source: source, stored: contents.Sources[source.Name], pollTrigger: make(chan struct{}, 1)}
		a.sources[source.Name].origin = object.Key{}.Sum([]byte(source.GetPublicURL()))
		a.sources[source.Name].requested.Store(a.control.Fetches[source.Name])
	}
	a.metrics.SetLeader(intervals, slices.Collect(maps.Keys(contents.Records)))
	for name, record := range contents.Records {
		s := a.addSync(name, record)
		s.isUpgraded = len(s.inventory.Entries) > 0 && a.preview == nil && contents.Sources[s.inventory.Source].Renderer != getRendererID()
	}
	for _, src := range a.sources {
		a.restoreSourceRecord(src, firstStart)
		if a.countInventories(src) < src.stored.Inventories || src.stored.Revision == "" && !firstStart {
			a.orphans.isSweepRequested = true
		}
	}
}

func (a *agent) verdict() error {
	for _, src := range a.sources {
		if src.err != nil {
			return ErrNotSynced
		}
	}
	for _, s := range a.syncs {
		blocksPruning := slices.Contains([]inventory.State{inventory.Failed, inventory.Degraded, inventory.Held, inventory.Conflict, ""}, s.inventory.Status.State)
		if !s.dormant && (s.incomplete || blocksPruning) {
			return ErrNotSynced
		}
	}
	return nil
}

// runAsync makes a request beside the loop, and has the loop take up its result.
func (a *agent) runAsync(do func() (then func())) {
	a.errands++
	a.workers.Go(func() {
		then := do()
		a.post(func() {
			a.errands--
			then()
		})
	})
}

func (d *daemon) warn(ctx context.Context, message string, err error) {
	if ctx.Err() == nil {
		d.Log.Warn(message, "error", cluster.ExplainError(err, new(redact.Secrets)))
	}
}
