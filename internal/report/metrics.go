package report

import (
	"maps"
	"net/http"
	gosync "sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/sync"
)

// Metrics is what the agent exports. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	drifts, fights                         *prometheus.CounterVec
	lastDrift, lastPoll, interval, settled *prometheus.GaugeVec
	durations                              *prometheus.HistogramVec
	leader, configValid                    prometheus.Gauge

	// The gauges below are read off these at each scrape, and so are never stale.
	mu          gosync.Mutex
	inventories map[string]inventory.Inventory
	revisions   map[string]string
	overwrites  overwrites
	suspensions map[string][]inventory.Suspension

	driftFields, overwritten, status, health, suspended, held, managed, source *prometheus.Desc
}

// NewMetrics returns the metrics of an agent that stands by.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	m := &Metrics{
		registry: registry, inventories: map[string]inventory.Inventory{}, revisions: map[string]string{}, overwrites: overwrites{},
		suspensions: map[string][]inventory.Suspension{},

		drifts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "trueup_drift_total", Help: "Differences from Git that were reported, by what was done about them.",
		}, []string{"sync", "action"}),
		fights: with.NewCounterVec(prometheus.CounterOpts{
			Name: "trueup_drift_fights_total", Help: "Overwrites after which the agent backed off.",
		}, []string{"sync"}),
		lastDrift: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trueup_drift_last_timestamp_seconds", Help: "When drift was last reported, or 0 if not since the start.",
		}, []string{"sync", "action"}),
		lastPoll: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trueup_source_last_success_timestamp_seconds", Help: "When a poll last reached the source, or 0 if none has.",
		}, []string{"source"}),
		interval: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trueup_source_interval_seconds", Help: "The configured time between polls.",
		}, []string{"source"}),
		settled: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trueup_source_settled", Help: "1 once every sync has been through the source's newest revision, whatever came of it.",
		}, []string{"source"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "trueup_sync_duration_seconds", Help: "Time taken by each fetch, render, apply and prune that had work to do.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 10),
		}, []string{"stage"}),
		leader: with.NewGauge(prometheus.GaugeOpts{
			Name: "trueup_leader", Help: "1 if this process is the one that syncs, 0 if it stands by.",
		}),
		configValid: with.NewGauge(prometheus.GaugeOpts{
			Name: "trueup_config_valid", Help: "0 while the configuration file is invalid, and the last good one is in force.",
		}),

		overwritten: gauge("trueup_drift_overwritten_timestamp_seconds", "When drift on an object was last overwritten, for an hour after.",
			"sync", "kind", "object_namespace", "object_name", "by"),
		driftFields: gauge("trueup_drift_fields", "Fields that differ from Git and stay so.",
			"sync", "kind", "object_namespace", "object_name", "type", "action", "by"),
		status: gauge("trueup_sync_status", "1 for the status that the sync is in, 0 for the others.", "sync", "status", "reason"),
		health: gauge("trueup_sync_health", "1 for the health of the sync's objects, 0 for the others.", "sync", "health"),
		suspended: gauge("trueup_suspended", "1 for each suspension in force. One of a whole sync has no object's labels.",
			"sync", "kind", "object_namespace", "object_name"),
		held:    gauge("trueup_prune_held_objects", "Deletions that wait for approval.", "sync"),
		managed: gauge("trueup_managed_objects", "Objects in the sync's inventory.", "sync"),
		source:  gauge("trueup_source_info", "The revision that was last fetched.", "source", "revision"),
	}
	m.configValid.Set(1)
	registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// SetLeader says that this process polls sources at the given intervals, and drops the series of any other source or sync.
func (m *Metrics) SetLeader(sources map[string]time.Duration, syncs []string) {
	m.leader.Set(1)
	m.retain(sources, syncs)
}

// SetStandby drops every series that only the leader can know to be true.
func (m *Metrics) SetStandby() {
	m.leader.Set(0)
	m.retain(nil, nil)
}

func (m *Metrics) retain(sources map[string]time.Duration, syncs []string) {
	m.mu.Lock()
	for source := range m.revisions {
		if sources[source] == 0 {
			m.interval.DeleteLabelValues(source)
			m.lastPoll.DeleteLabelValues(source)
			m.settled.DeleteLabelValues(source)
			delete(m.revisions, source)
		}
	}
	for source, interval := range sources {
		m.interval.WithLabelValues(source).Set(interval.Seconds())
		m.lastPoll.WithLabelValues(source)
		m.SetSourceSettled(source, false)
		m.revisions[source] += ""
	}
	others := maps.Clone(m.inventories)
	m.mu.Unlock()
	for _, name := range syncs {
		delete(others, name)
	}
	for name := range others {
		m.RemoveSync(name)
	}
}

func (m *Metrics) observeStage(stage string, took time.Duration) {
	if took > 0 {
		m.durations.WithLabelValues(stage).Observe(took.Seconds())
	}
}

func (m *Metrics) observePoll(source, revision string) {
	m.lastPoll.WithLabelValues(source).SetToCurrentTime()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revisions[source] = revision
}

// SetSourceSettled says whether a source's syncs are all through with its newest revision.
func (m *Metrics) SetSourceSettled(source string, settled bool) {
	m.settled.WithLabelValues(source).Set(float64(boolToInt(settled)))
}

func boolToInt(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (m *Metrics) observeReconcile(result sync.Result, suspensions []inventory.Suspension) {
	name := result.Inventory.Sync
	m.observeStage("apply", result.ApplyTime)
	m.observeStage("prune", result.PruneTime)
	if result.Closed {
		m.RemoveSync(name)
		return
	}
	// A counter that appears at 1 shows no increase, and so raises no alert.
	for _, action := range []policy.Action{policy.Overwrite, policy.Preserve, policy.Fail, policy.Detect} {
		m.drifts.WithLabelValues(name, string(action))
		m.lastDrift.WithLabelValues(name, string(action))
	}
	fights := m.fights.WithLabelValues(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, outcome := range result.Outcomes {
		fights.Add(float64(len(outcome.Fights)))
		for _, f := range outcome.Findings {
			m.drifts.WithLabelValues(name, string(f.Action)).Inc()
			m.lastDrift.WithLabelValues(name, string(f.Action)).SetToCurrentTime()
			if f.Action == policy.Overwrite {
				m.overwrites.add(name, outcome.Object.ID, f.Manager)
			}
		}
	}
	m.inventories[name], m.suspensions[name] = result.Inventory, suspensions
}

// RemoveSync drops the series of a sync that has ended, or is no longer configured.
func (m *Metrics) RemoveSync(syncName string) {
	labels := prometheus.Labels{"sync": syncName}
	m.drifts.DeletePartialMatch(labels)
	m.fights.DeletePartialMatch(labels)
	m.lastDrift.DeletePartialMatch(labels)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.inventories, syncName)
	delete(m.suspensions, syncName)
	maps.DeleteFunc(m.overwrites, func(s driftSeries, _ time.Time) bool { return s.sync == syncName })
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.driftFields, m.overwritten, m.status, m.health, m.suspended, m.held, m.managed, m.source} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	m.overwrites.expire()
	suspensions := maps.Clone(m.suspensions)
	inventories, revisions, overwrites := maps.Clone(m.inventories), maps.Clone(m.revisions), maps.Clone(m.overwrites)
	m.mu.Unlock()
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}

	for source, revision := range revisions {
		if revision != "" {
			gauge(m.source, 1, source, revision)
		}
	}
	for s, at := range overwrites {
		gauge(m.overwritten, int(at.Unix()), s.sync, s.kind, s.namespace, s.name, s.by)
	}
	standing := map[driftSeries]int{}
	for name, inv := range inventories {
		held := 0
		for _, entry := range inv.Entries {
			if entry.Removal == nil {
				countDrift(standing, name, entry)
			}
			if len(entry.GetHolds()) > 0 {
				held++
			}
		}
		gauge(m.held, held, name)
		gauge(m.managed, len(inv.Entries), name)
		for _, state := range inventory.States {
			present, reason := state == inv.Status.State, ""
			if present && state == inventory.Degraded {
				reason = inv.Status.Message
			}
			gauge(m.status, boolToInt(present), name, string(state), reason)
		}
		for _, wellness := range []object.HealthStatus{object.Healthy, object.Unready, object.Degraded} {
			gauge(m.health, boolToInt(wellness == inv.Status.Health), name, string(wellness))
		}
		subjects := map[driftSeries]bool{}
		for _, s := range suspensions[name] {
			subjects[driftSeries{kind: s.Object.Kind, namespace: s.Object.Namespace, name: s.Object.Name}] = true
		}
		for s := range subjects {
			gauge(m.suspended, 1, name, s.kind, s.namespace, s.name)
		}
	}
	for s, fields := range capSeries(standing) {
		gauge(m.driftFields, fields, s.sync, s.kind, s.namespace, s.name, s.change, s.action, s.by)
	}
}
