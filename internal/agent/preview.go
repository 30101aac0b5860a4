package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// SyncPreview is what one sync would do.
type SyncPreview struct {
	Sync, Source, Dir string
	// Pause says why the daemon would wait with it, if it would.
	Pause string
	// Suspensions include those of single objects.
	Suspensions []inventory.Suspension
	// Objects are in order, and are only those that need a closer look.
	Objects  []sync.ObjectPreview
	Pruned   []object.ID
	Released []sync.Released
	Problems []string
	// Inventory is as it would be afterwards.
	Inventory inventory.Inventory

	forecasts map[object.ID]sync.ObjectPreview
}

// Waits says why the daemon would not write one object now, if it would not.
func (o SyncPreview) Waits(id object.ID) string {
	if o.Pause == "" && slices.ContainsFunc(o.Suspensions, func(s inventory.Suspension) bool { return s.Covers(id) }) {
		return "it is suspended"
	}
	return o.Pause
}

// preview is a single run that writes nothing.
type preview struct {
	Input
	dryRun   *sync.DryRunState
	outlooks map[string]*SyncPreview
}

// Preview returns what the daemon would do if its sources were at the given
// snapshots, and nothing were paused. It is the daemon's own code, with dry runs for writes.
// focus, if set, is the only object to look at.
func Preview(ctx context.Context, config settings.Config, client *cluster.Client, in Input, focus *object.ID) ([]SyncPreview, error) {
	dry, err := client.WithDryRun(config.Name)
	if err != nil {
		return nil, err
	}
	p := &preview{Input: in, dryRun: &sync.DryRunState{Focus: focus}, outlooks: map[string]*SyncPreview{}}
	d := &daemon{Log: slog.New(slog.DiscardHandler), Once: true, client: dry, metrics: report.NewMetrics(), preview: p}
	d.config.Store(&config)
	if err := cmp.Or(d.runTerm(ctx, dry), ctx.Err()); err != nil && !errors.Is(err, ErrNotSynced) {
		return nil, client.ExplainAccessError(err)
	}
	var outlooks []SyncPreview
	for _, name := range slices.Sorted(maps.Keys(p.outlooks)) {
		o := p.outlooks[name]
		o.Objects = slices.SortedFunc(maps.Values(o.forecasts), func(a, b sync.ObjectPreview) int { return object.Compare(a.Desired.ID, b.Desired.ID) })
		slices.SortFunc(o.Pruned, object.Compare)
		outlooks = append(outlooks, *o)
	}
	return outlooks, nil
}

// lift takes the pauses out of a job, and notes them.
func (p *preview) lift(name string, job *sync.Request) {
	if job.Dormant {
		return
	}
	o := cmp.Or(p.outlooks[name], &SyncPreview{Sync: name, forecasts: map[object.ID]sync.ObjectPreview{}})
	o.Source, o.Dir, p.outlooks[name] = job.Source, job.Dir, o
	o.Suspensions = job.Suspensions
	if job.Mode == sync.Observe {
		o.Pause = "it only observes"
	} else if i := slices.IndexFunc(o.Suspensions, func(s inventory.Suspension) bool { return s.Covers(object.ID{}) }); i >= 0 {
		o.Pause = o.Suspensions[i].Subject() + " is suspended"
	}
	job.Suspended = nil
	job.Mode, job.Suspensions, job.Prune = sync.Apply, nil, job.Prune && p.dryRun.Focus == nil
}

func (p *preview) collect(name string, result sync.Result) {
	o := p.outlooks[name]
	if o == nil {
		return
	}
	for _, forecast := range result.Previews {
		o.forecasts[forecast.Desired.ID] = forecast
	}
	o.Pruned, o.Released = append(o.Pruned, result.Pruned...), append(o.Released, result.Released...)
	o.Problems, o.Inventory = result.Problems, result.Inventory
}
