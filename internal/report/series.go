package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// maxDriftSeries caps each metric that names objects. The rest is summed with no object's labels.
const maxDriftSeries = 1000

type driftSeries struct {
	sync, kind, namespace, name, change, action, by string
}

func countDrift(standing map[driftSeries]int, syncName string, entry *inventory.Entry) {
	for _, d := range entry.Drift {
		if d.Action != policy.Ignore {
			standing[driftSeries{syncName, entry.Kind, entry.Namespace, entry.Name, string(d.Type), string(d.Action), string(policy.ClassifyManager(d.Manager))}]++
		}
	}
}

// capSeries keeps the objects' names first for conflicts, then for what people did.
func capSeries(standing map[driftSeries]int) map[driftSeries]int {
	ranked := slices.SortedFunc(maps.Keys(standing), func(a, b driftSeries) int {
		return cmp.Or(
			cmp.Compare(boolToInt(b.action == string(policy.Fail)), boolToInt(a.action == string(policy.Fail))), cmp.Compare(b.by, a.by), cmp.Compare(a.sync, b.sync),
			cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name), cmp.Compare(a.change, b.change), cmp.Compare(a.action, b.action),
		)
	})
	capped := make(map[driftSeries]int, min(len(ranked), maxDriftSeries))
	for i, s := range ranked {
		fields := standing[s]
		if i >= maxDriftSeries {
			s.kind, s.namespace, s.name = "", "", ""
		}
		capped[s] += fields
	}
	return capped
}

// overwrites hold when each object's drift was last overwritten.
type overwrites map[driftSeries]time.Time

func (o overwrites) add(syncName string, id object.ID, manager string) {
	s := driftSeries{sync: syncName, kind: id.Kind, namespace: id.Namespace, name: id.Name, by: string(policy.ClassifyManager(manager))}
	if _, known := o[s]; !known && len(o) >= maxDriftSeries {
		s.kind, s.namespace, s.name = "", "", ""
	}
	o[s] = time.Now()
}

func (o overwrites) expire() {
	maps.DeleteFunc(o, func(_ driftSeries, at time.Time) bool { return time.Since(at) > time.Hour })
}
