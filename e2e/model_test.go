package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func envNumber(tb testing.TB, name string, otherwise int) int {
	tb.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	number, err := strconv.Atoi(os.Getenv(name))
	require(tb, err)
	return number
}

func seeded(tb testing.TB, stream int) *rand.Rand {
	tb.Helper()
	return rand.New(rand.NewPCG(uint64(envNumber(tb, "TRUEUP_SEED", 1)), uint64(stream)))
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// model is the policy table for one ConfigMap, written from docs/policy.md and
// sharing no code with the agent. The empty string is an absent key.
type model struct {
	// actions holds, by key and situation, what the rules say.
	actions map[string]map[string]string

	git, live map[string]string
	// applied is Git as of the last write, and nil until the object is adopted.
	applied map[string]string
	// theirs are the keys that someone else set; atAdoption, values kept from before.
	theirs     map[string]bool
	atAdoption map[string]string
	// inherited are the keys that only the installer set.
	inherited map[string]bool

	overwrites int
	// standing counts the keys that are preserved, in conflict, or waiting for a conflict to end.
	standing int
}

var modelKeys = []string{"a", "b", "c", "d"}

func (m *model) situation(key string) string {
	git, live := m.git[key], m.live[key]
	kept, wasKept := m.atAdoption[key]
	switch {
	case live == git:
		return ""
	case git == "" && live != m.applied[key]:
		return "onAdded"
	case m.applied == nil:
		return "onCreate"
	case live == m.applied[key] || m.applied[key] == "" && !m.theirs[key]:
		return ""
	case wasKept && kept == live:
		return "onCreate"
	default:
		return "onUpdate"
	}
}

// settle does what the agent should do about the present state.
func (m *model) settle() {
	next, overwrites, blocked := maps.Clone(m.git), 0, false
	atAdoption := map[string]string{}
	m.standing = 0
	for _, key := range modelKeys {
		situation := m.situation(key)
		action := m.actions[key][situation]
		if situation == "onAdded" && m.inherited[key] && action != "overwrite" {
			action = "ignore"
		}
		switch action {
		case "":
		case "overwrite":
			overwrites++
		default:
			next[key], blocked = m.live[key], blocked || action == "fail"
			if action != "ignore" {
				m.standing++
			}
			if situation == "onCreate" {
				atAdoption[key] = m.live[key]
			}
		}
	}
	m.atAdoption = atAdoption
	if blocked {
		m.standing += overwrites
		return
	}
	for _, key := range modelKeys {
		if next[key] != m.live[key] || next[key] == m.git[key] {
			m.theirs[key], m.inherited[key] = false, false
		}
		m.inherited[key] = m.inherited[key] && m.git[key] == ""
	}
	m.live, m.applied, m.overwrites = next, maps.Clone(m.git), m.overwrites+overwrites
}

func pairs(values map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != "" {
			all = append(all, key+": "+values[key])
		}
	}
	return strings.Join(all, ", ")
}

// modelRun plays random steps on a test environment and on a model of each of its objects.
type modelRun struct {
	*testEnv
	random  *rand.Rand
	models  map[string]*model
	story   []string
	counter int
}

func (r *modelRun) value() string {
	r.counter++
	return fmt.Sprint("v", r.counter)
}

func (r *modelRun) writeRules() {
	r.config = oneSync + "rules:\n"
	for _, m := range r.models {
		for _, key := range modelKeys {
			m.actions[key] = map[string]string{"onCreate": "fail", "onUpdate": "overwrite", "onAdded": "preserve"}
		}
	}
	for range 10 {
		name, key := pick(r.random, append(r.names(), "*", "*")...), pick(r.random, append(modelKeys, "*")...)
		situation := pick(r.random, "onCreate", "onUpdate", "onAdded")
		action := pick(r.random, "overwrite", "overwrite", "preserve", "preserve", "ignore", "fail")
		r.config += fmt.Sprintf("- {names: ['%s'], fields: [data.%s], %s: %s}\n", name, key, situation, action)
		for n, m := range r.models {
			for _, k := range modelKeys {
				if (name == "*" || name == n) && (key == "*" || key == k) {
					m.actions[k][situation] = action
				}
			}
		}
	}
}

func (r *modelRun) names() []string { return slices.Sorted(maps.Keys(r.models)) }

func (r *modelRun) commit() {
	all := files{}
	for name, m := range r.models {
		all["app/"+name+".yaml"] = manifest("v1", "ConfigMap", name, "", "data: {fixed: x, "+pairs(m.git)+"}")
	}
	r.Push(all)
}

// change makes a commit or a hand edit. Now and then it makes the two sides agree.
func (r *modelRun) change() {
	name, key := pick(r.random, r.names()...), pick(r.random, modelKeys...)
	m := r.models[name]
	if r.random.IntN(2) == 0 {
		m.git[key] = pick(r.random, r.value(), r.value(), "", m.live[key])
		r.story = append(r.story, fmt.Sprintf("commit %s.%s=%s", name, key, m.git[key]))
		r.commit()
		return
	}
	value := pick(r.random, r.value(), r.value(), "", m.git[key])
	r.story = append(r.story, fmt.Sprintf("edit %s.%s=%s", name, key, value))
	if value != m.live[key] {
		m.live[key], m.theirs[key], m.inherited[key] = value, value != "", false
		r.Patch("kubectl-edit", "configmap/"+name, fmt.Sprintf("data: {%s: %s}", key, value))
	}
}

func (r *modelRun) check() {
	r.t.Helper()
	standing := 0
	for _, m := range r.models {
		m.settle()
		standing += m.standing
	}
	r.WaitUntilNoMismatch(func() string {
		overwrites, mismatch := 0, ""
		for name, m := range r.models {
			overwrites += m.overwrites
			live := map[string]string{}
			for _, key := range modelKeys {
				live[key] = strings.TrimPrefix(r.GetField("configmap/"+name, "data."+key), absent)
			}
			if pairs(live) != pairs(m.live) {
				mismatch = fmt.Sprintf("%s has {%s}, want {%s}", name, pairs(live), pairs(m.live))
			}
		}
		if got := strings.Count(r.ReadLog(), "msg=DriftOverwritten"); got != overwrites {
			mismatch += fmt.Sprintf(" %d overwrites were reported, want %d", got, overwrites)
		}
		if got := max(r.GetMetric("trueup_drift_fields"), 0); got != float64(standing) {
			mismatch += fmt.Sprintf(" %v fields stand, want %d", got, standing)
		}
		if mismatch == "" {
			return ""
		}
		return fmt.Sprintf("%s\nafter: %s\nwith %s", mismatch, strings.Join(r.story, "; "), r.config)
	})
	// Some decisions show in nothing above, and must still be stored before the next step.
	r.quiet()
}

func TestPolicyAgreesWithItsModel(t *testing.T) {
	t.Parallel()
	for round := range envNumber(t, "TRUEUP_MODEL_ROUNDS", 4) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			t.Parallel()
			r := &modelRun{testEnv: newTestEnv(t, plain, ""), random: seeded(t, round), models: map[string]*model{}}
			r.interval = "40ms"
			for _, name := range []string{"x", "y"} {
				r.addObject(name)
			}
			r.writeRules()
			r.commit()
			r.Start()
			for range 25 {
				r.check()
				if r.random.IntN(4) > 0 {
					r.change()
					continue
				}
				r.story = append(r.story, "stop")
				r.agent.Stop(pick(r.random, syscall.SIGTERM, syscall.SIGKILL))
				for range r.random.IntN(4) {
					r.change()
				}
				r.story = append(r.story, "start")
				r.Start()
			}
			r.check()
		})
	}
}

// addObject makes one that Git brings, or one that Helm has installed.
func (r *modelRun) addObject(name string) {
	m := &model{
		actions: map[string]map[string]string{}, git: map[string]string{}, live: map[string]string{},
		theirs: map[string]bool{}, inherited: map[string]bool{},
	}
	r.models[name] = m
	for _, key := range modelKeys {
		m.git[key] = pick(r.random, r.value(), r.value(), "")
	}
	if r.random.IntN(2) == 0 {
		m.live, m.applied = maps.Clone(m.git), maps.Clone(m.git)
		return
	}
	for _, key := range modelKeys {
		m.live[key] = pick(r.random, m.git[key], m.git[key], m.git[key], r.value(), "")
		m.inherited[key] = m.live[key] != ""
	}
	r.story = append(r.story, fmt.Sprintf("%s exists as {%s} where Git has {%s}", name, pairs(m.live), pairs(m.git)))
	r.RunKubectlWithInput(configMap(name, "fixed: x, "+pairs(m.live)), "create", "--field-manager", "helm", "-f", "-")
}
