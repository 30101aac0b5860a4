package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	gosync "sync"
	"sync/atomic"
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
)

// Options is what an agent runs with, whatever its configuration.
type Options struct {
	Access cluster.Access
	Log    *slog.Logger
	// Level is the log's, and follows the configuration.
	Level *slog.LevelVar
	// Reload reads the configuration again.
	Reload func() (settings.Config, error)
	// Once syncs the present revisions and returns.
	Once bool
}

// ErrNotSynced ends a single run in which something failed, is held or is in
// conflict. The log has said what.
var ErrNotSynced = errors.New("not everything is synced")

// daemon is what lasts as long as the process.
type daemon struct {
	Options
	// client and outside are for what any process may do, whether or not it leads.
	client  *cluster.Client
	outside *inventory.Store
	events  *report.Events
	metrics *report.Metrics
	health  health
	// addresses are where it listens, as attributes for the log.
	addresses []slog.Attr
	helpers   gosync.WaitGroup

	config       atomic.Pointer[settings.Config]
	reloaded     chan struct{}
	pollTriggers pollTriggers
	leading      atomic.Bool

	// preview is nil unless nothing is to be written.
	preview *preview

	// newKey is whether no agent of this name has run here before; begun, whether a term has.
	newKey, begun bool
}

// Run runs the agent until the context ends, or with Once until it has nothing left to do.
func Run(ctx context.Context, config settings.Config, options Options) error {
	const eventFlushTimeout = 10 * time.Second
	client, err := cluster.Connect(options.Access, config.Name)
	if err != nil {
		return err
	}
	d := &daemon{
		Options: options, client: client, outside: inventory.NewStore(client.Core, config.Name, config.Namespace),
		events: report.NewEvents(ctx, client.Core, config.Name, options.Log), metrics: report.NewMetrics(),
		reloaded: make(chan struct{}, 1), pollTriggers: pollTriggers{bell: make(chan struct{}, 1)},
	}
	d.config.Store(&config)
	// The endpoints answer until the very end.
	helping, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	defer d.helpers.Wait()
	defer dismiss()
	defer d.events.Close(eventFlushTimeout)

	if d.Once {
		return d.runOnce(ctx, &config)
	}
	if err := d.startHelpers(helping, config); err != nil {
		return err
	}
	if err := d.runLeaderElection(ctx, config, d.getInstanceFile(config)); ctx.Err() == nil {
		return err
	}
	d.Log.Info("stopping")
	return nil
}

func (d *daemon) runOnce(ctx context.Context, config *settings.Config) error {
	// The daemon may be using the configured cache at this very moment.
	scratch, err := os.MkdirTemp("", "trueup-")
	if err != nil {
		return fmt.Errorf("make a cache: %w; point TMPDIR at a writable directory", err)
	}
	defer os.RemoveAll(scratch)
	instanceFile := d.getInstanceFile(*config)
	config.CacheDir, config.LeaderElection = scratch, false
	if err := d.runLeaderElection(ctx, *config, instanceFile); ctx.Err() == nil {
		return err
	}
	return errors.New("interrupted before everything was synced")
}

func (d *daemon) startHelpers(ctx context.Context, config settings.Config) error {
	address, err := d.serve(ctx, config.Listen, "--listen", d.endpoints())
	if err != nil {
		return err
	}
	d.addresses = []slog.Attr{slog.String("listen", address)}
	if config.Webhook.SecretFile != "" {
		if address, err = d.serve(ctx, config.Webhook.Listen, "--webhook-listen", d.webhook()); err != nil {
			return err
		}
		d.addresses = append(d.addresses, slog.String("webhook", address))
	}
	d.watchConfig(ctx, config.File)
	return nil
}

// runLeaderElection leads whenever this process holds the Lease. Every process takes it, so that only one of a name writes.
// Without leader election, a process that finds another one running exits instead of standing by.
func (d *daemon) runLeaderElection(ctx context.Context, config settings.Config, instanceFile string) error {
	lease := cluster.NewLease(d.client.WithNamespaces(config.Namespaces), d.outside.GetLeaseMeta())
	predecessor, unlock := lockInstanceFile(instanceFile, lease.Identity)
	defer unlock()
	lease.SetPredecessor(predecessor)
	err := d.retryWithBackoff(ctx, func() error {
		exists, err := lease.Exists(ctx)
		if err == nil && !exists {
			// The Lease needs the namespace, which comes with the key.
			_, d.newKey, err = d.outside.EnsureKey(ctx)
		}
		return err
	})
	if err == nil && config.LeaderElection {
		d.announce()
	}
	for ctx.Err() == nil && err == nil {
		standsBy, stopFetching := config.LeaderElection || d.begun, func() {}
		if standsBy {
			d.Log.Info("standing by", "identity", lease.Identity)
			stopFetching = d.prefetch(ctx)
		}
		err = lease.RunAsLeader(ctx, d.Log, standsBy, func(held context.Context, fenced *cluster.Client) error {
			if stopFetching(); standsBy {
				d.Log.Info("leading", "identity", lease.Identity)
			}
			err := d.retryWithBackoff(held, func() error { return lease.CheckOtherNamespaces(held) })
			if err == nil {
				err = d.lead(held, fenced)
			}
			if held.Err() == nil || ctx.Err() != nil {
				return err
			}
			if d.Once {
				return errors.New("lost the Lease before everything was synced; run the command again")
			}
			d.Log.Warn("the Lease is lost, so this process writes no more")
			return nil
		})
		if stopFetching(); d.Once {
			break
		}
	}
	if held, isHeld := errors.AsType[*cluster.HeldError](err); isHeld {
		return fmt.Errorf("the agent %s is already running in this cluster: %w; stop it, or give this one its own --agent-name", config.Name, held)
	}
	if cluster.IsDenied(err) {
		return d.client.ExplainAccessError(err)
	}
	return err
}

// lead runs one term after another, until the context ends.
func (d *daemon) lead(ctx context.Context, client *cluster.Client) error {
	d.leading.Store(true)
	defer d.leading.Store(false)
	defer d.metrics.SetStandby()
	for {
		if err := d.retryWithBackoff(ctx, func() error { return d.runTerm(ctx, client) }); err != nil || d.Once || ctx.Err() != nil {
			return err
		}
	}
}

// retryWithBackoff tries until a step succeeds or the context ends. Before the agent has
// ever been up it outlasts only a blip, so that a wrong set-up is an exit.
func (d *daemon) retryWithBackoff(ctx context.Context, step func() error) error {
	const firstTries, firstPause, maxBackoff = 4, 200 * time.Millisecond, 5 * time.Second
	for try, pause := 1, firstPause; ; try, pause = try+1, min(2*pause, maxBackoff) {
		err := step()
		switch {
		case err == nil, ctx.Err() != nil, errors.Is(err, ErrNotSynced), errors.As(err, new(*cluster.HeldError)):
			return err
		case d.begun:
			d.warn(ctx, "cannot read the agent's state; trying again", err)
		case try == firstTries || !cluster.IsTransient(err):
			return d.client.ExplainAccessError(err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// announce says that the agent is up, the first time that it is called.
func (d *daemon) announce() {
	if config := d.config.Load(); !d.health.ready.Swap(true) && !d.Once {
		about := []slog.Attr{slog.String("agent", config.Name), slog.String("namespace", config.Namespace), slog.String("cluster", d.client.Host)}
		d.Log.LogAttrs(context.Background(), slog.LevelInfo, "started", append(about, d.addresses...)...)
	}
}
