package policy

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

//go:embed builtin.yaml
var builtinYAML []byte

// GetBuiltInRules returns the built-in rules, as they are written.
func GetBuiltInRules() string { return string(builtinYAML) }

var builtins = sync.OnceValues(func() ([]*compiled, error) {
	var rules []Rule
	if err := yaml.Unmarshal(builtinYAML, &rules); err != nil {
		return nil, err
	}
	return compileAll(rules, func(int) string { return "built-in rule" })
})

// Policy is the configured rules and the built-in ones.
type Policy struct {
	rules, builtins []*compiled
	// byKind remembers, for each kind, the rules that can match it.
	byKind sync.Map
}

func (p *Policy) ofKind(kind schema.GroupKind) RuleSet {
	known, _ := p.byKind.Load(kind)
	scoped, found := known.(RuleSet)
	if !found {
		scoped = RuleSet{p.rules, p.builtins}.where(func(c *compiled) bool { return c.kinds.Match(kind.Group, kind.Kind) })
		p.byKind.Store(kind, scoped)
	}
	return scoped
}

// New checks and compiles rules. A fault in one is a *RuleError.
func New(rules []Rule) (*Policy, error) {
	builtin, err := builtins()
	if err != nil {
		return nil, fmt.Errorf("load built-in rules: %w", err)
	}
	configured, err := compileAll(rules, func(i int) string { return fmt.Sprintf("rule %d", i+1) })
	if err != nil {
		return nil, err
	}
	return &Policy{rules: configured, builtins: builtin}, nil
}

func compileAll(rules []Rule, origin func(int) string) ([]*compiled, error) {
	all := make([]*compiled, len(rules))
	for i, rule := range rules {
		c, key, err := compile(rule, origin(i))
		if err != nil {
			return nil, &RuleError{Index: i, Key: key, Err: err}
		}
		all[i] = c
	}
	return all, nil
}

// Subject is an object as selectors see it. Labels and annotations are Git's.
type Subject struct {
	ID object.ID
	// Sync and Dir are the name and the directory of the object's sync.
	Sync, Dir   string
	File        string
	Labels      map[string]string
	Annotations map[string]string
	Autoscaled  bool
}

// SelectRules narrows the policy to one object. It is called only for an object that
// differs, so a rule costs nothing for the others, nor for other kinds.
func (p *Policy) SelectRules(subject Subject) (RuleSet, error) {
	own, err := fromAnnotations(subject.Annotations)
	scoped := p.ofKind(subject.ID.GroupKind()).where(func(c *compiled) bool { return c.selects(subject) })
	scoped.rules = append(scoped.rules, own...)
	return scoped, err
}

func (c *compiled) selects(s Subject) bool {
	return (s.Autoscaled || !c.Autoscaled) &&
		anyGlob(c.Syncs, s.Sync) &&
		anyGlob(c.Namespaces, s.ID.Namespace) &&
		anyGlob(c.Names, s.ID.Name) &&
		(anyGlob(c.Paths, s.File) || anyGlob(c.Paths, s.Dir)) &&
		c.labels.Matches(labels.Set(s.Labels))
}

func anyGlob(globs []string, text string) bool {
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool {
		return glob == "*" || doublestar.MatchUnvalidated(glob, text)
	})
}

// RuleSet is the rules that can match one object.
type RuleSet struct {
	rules, builtins []*compiled
}

func (s RuleSet) where(test func(*compiled) bool) RuleSet {
	filter := func(rules []*compiled) (kept []*compiled) {
		for _, rule := range rules {
			if test(rule) {
				kept = append(kept, rule)
			}
		}
		return kept
	}
	return RuleSet{filter(s.rules), filter(s.builtins)}
}

// Request describes one difference.
type Request struct {
	Situation Situation
	Path      field.Path
	Manager   string
	// Atomic marks a list or map that has one owner. A rule that points inside
	// it applies to all of it.
	Atomic bool
	// Parts are the fields of something that was added or removed whole. A rule
	// that covers them all applies to it.
	Parts []field.Path
}

// Decision is the action for a difference, and what chose it.
type Decision struct {
	Action Action
	Until  Until
	// Rule reads like "rule 2", "annotation trueup.dev/preserve" or "default onUpdate".
	Rule    string
	BuiltIn bool
}

// IsDefault reports whether no rule had a say.
func (v Decision) IsDefault() bool { return strings.HasPrefix(v.Rule, defaultRule) }

const defaultRule = "default "

// Decide gives the verdict of the last matching rule, setting by setting.
func (s RuleSet) Decide(q Request) Decision {
	verdict := Decision{Action: q.Situation.defaultAction(), Rule: defaultRule + string(q.Situation)}
	var builtinField field.Path
	for _, rule := range s.builtins {
		if pattern, ok := rule.match(q); ok && rule.actions[q.Situation] != "" {
			verdict, builtinField = Decision{Action: rule.actions[q.Situation], Rule: rule.origin, BuiltIn: true}, pattern
		}
	}
	for _, rule := range s.rules {
		pattern, ok := rule.match(q)
		if !ok || builtinField != nil && !rule.names(pattern, builtinField) {
			continue
		}
		action, set := rule.actions[q.Situation]
		if set {
			verdict.Action, verdict.Rule, verdict.BuiltIn = action, rule.origin, false
		}
		// An end that was written for hotfixes must not start removing additions.
		if rule.until != nil && (set || len(rule.actions) == 0) {
			verdict.Until = *rule.until
		}
	}
	if verdict.Action != Preserve {
		verdict.Until = Until{}
	}
	return verdict
}

// match returns the longest of the rule's field patterns that matches.
func (c *compiled) match(q Request) (longest field.Path, ok bool) {
	if !anyGlob(c.Managers, q.Manager) || c.By != "" && c.By != ClassifyManager(q.Manager) {
		return nil, false
	}
	for _, pattern := range c.fields {
		if (pattern.Covers(q.Path) || q.Atomic && pattern.Overlaps(q.Path)) && len(pattern) > len(longest) {
			longest = pattern
		}
	}
	if longest == nil && len(q.Parts) > 0 && c.coversAll(q.Parts) {
		return q.Path, true
	}
	return longest, len(c.fields) == 0 || longest != nil
}

func (c *compiled) coversAll(parts []field.Path) bool {
	return len(c.fields) > 0 && !slices.ContainsFunc(parts, func(part field.Path) bool {
		return !slices.ContainsFunc(c.fields, func(pattern field.Path) bool { return pattern.Covers(part) })
	})
}

// names reports whether a matching rule is particular enough to override a
// built-in one.
func (c *compiled) names(pattern, builtin field.Path) bool {
	namesManager := len(c.Managers) > 0 && !slices.Contains(c.Managers, "*")
	return namesManager || len(pattern) >= len(builtin) && !pattern[len(builtin)-1].Any
}
