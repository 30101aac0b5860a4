package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

func compile(t *testing.T, text string) (*policy.Policy, error) {
	t.Helper()
	var rules []policy.Rule
	if err := yaml.Unmarshal([]byte("["+text+"]"), &rules); err != nil {
		t.Fatal(err)
	}
	return policy.New(rules)
}

var web = policy.Subject{
	ID: object.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}, Sync: "apps-web-prod",
	Dir: "apps/web/prod", File: "apps/web/base/deployment.yaml", Labels: map[string]string{"tier": "web"},
}

const image = "spec.template.spec.containers[name=app].image"

func decide(t *testing.T, rules string, subject policy.Subject, q policy.Request) policy.Decision {
	t.Helper()
	p, err := compile(t, rules)
	if err != nil {
		t.Fatal(err)
	}
	scoped, err := p.SelectRules(subject)
	if err != nil {
		t.Fatal(err)
	}
	return scoped.Decide(q)
}

func edit(path string) policy.Request {
	return policy.Request{Situation: policy.OnUpdate, Path: field.MustParse(path), Manager: "kubectl-set"}
}

func TestSelectors(t *testing.T) {
	for selector, matches := range map[string]bool{
		"paths: [apps/web/prod/**]": true, "paths: [apps/*/base/*.yaml]": true, "paths: [./apps/web/prod/]": true, "paths: [apps/db/**]": false,
		"syncs: [x, apps-*]": true, "syncs: [apps]": false,
		"kinds: [Deployment]": true, "kinds: [Deployment.apps]": true, "kinds: [Deployment.example.com]": false,
		"namespaces: [sh*]": true, "namespaces: [default]": false, "names: [web]": true, "names: [we]": false,
		"labels: 'tier=web,env!=dev'": true, "labels: env": false, "autoscaled: true": false,
		"managers: [kubectl*]": true, "managers: [kubectl]": false, "by: hand": true, "by: controller": false,
		"fields: [spec.template]": true, "fields: ['spec.template.spec.containers[name=db]']": false,
		"kinds: [Deployment], names: [db]": false,
	} {
		if got := decide(t, "{onUpdate: fail, "+selector+"}", web, edit(image)); (got.Action == policy.Fail) != matches {
			t.Errorf("%s gives %+v", selector, got)
		}
	}
}

func TestLastRuleWinsSettingBySetting(t *testing.T) {
	added := edit(image)
	added.Situation = policy.OnAdded
	hours := policy.Until{After: 2 * time.Hour}
	for _, c := range []struct {
		rules    string
		question policy.Request
		want     policy.Decision
	}{
		{"", edit(image), policy.Decision{Action: policy.Overwrite, Rule: "default onUpdate"}},
		{"{onUpdate: fail}, {onUpdate: ignore}, {onAdded: fail}", edit(image), policy.Decision{Action: policy.Ignore, Rule: "rule 2"}},
		{"{onUpdate: preserve}, {until: 2h}", edit(image), policy.Decision{Action: policy.Preserve, Until: hours, Rule: "rule 1"}},
		{"{onUpdate: preserve, until: 2h}, {onUpdate: preserve}", edit(image), policy.Decision{Action: policy.Preserve, Until: hours, Rule: "rule 2"}},
		{"{onUpdate: preserve, until: 2h}, {until: forever}", edit(image), policy.Decision{Action: policy.Preserve, Rule: "rule 1"}},
		{"{onUpdate: preserve, until: 2h}", added, policy.Decision{Action: policy.Preserve, Rule: "default onAdded"}},
	} {
		if got := decide(t, c.rules, web, c.question); got != c.want {
			t.Errorf("%s gives %+v, want %+v", c.rules, got, c.want)
		}
	}
}

func TestRuleInsideAnAtomicValueAppliesToAllOfIt(t *testing.T) {
	for _, atomic := range []bool{true, false} {
		q := edit("spec.routes")
		q.Atomic = atomic
		if got := decide(t, "{fields: ['spec.routes[*].weight'], onUpdate: ignore}", web, q); (got.Action == policy.Ignore) != atomic {
			t.Errorf("atomic: %t gives %+v", atomic, got)
		}
	}
}

func TestRuleAppliesToAWholeItemOnlyIfItCoversAllOfIt(t *testing.T) {
	q := edit("env[name=A]")
	q.Parts = []field.Path{field.MustParse("env[name=A].value"), field.MustParse("env[name=A].other")}
	for fields, applies := range map[string]bool{"'env[*].value'": false, "'env[*].value', 'env[*].other'": true} {
		if got := decide(t, "{fields: ["+fields+"], onUpdate: ignore}", web, q); got.IsDefault() == applies {
			t.Errorf("%s gives %+v", fields, got)
		}
	}
}

func TestOnlyARuleThatNamesTheFieldOrManagerOverridesABuiltIn(t *testing.T) {
	const restart = `spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]`
	for selector, overrides := range map[string]bool{
		"kinds: [Deployment]": false, "fields: [spec.template]": false, "fields: ['spec.template.metadata.annotations[*]']": false,
		"managers: ['*']": false, "by: hand": false, "fields: ['" + restart + "']": true, "managers: [kubectl-*]": true,
	} {
		if got := decide(t, "{onUpdate: fail, "+selector+"}", web, edit(restart)); got.BuiltIn == overrides {
			t.Errorf("%s gives %+v", selector, got)
		}
	}
}

func TestAnnotationsComeAfterRules(t *testing.T) {
	subject := web
	subject.Annotations = map[string]string{"trueup.dev/on-update": "fail", "trueup.dev/ignore": "spec.paused,\nspec.template.spec.containers[*].image"}
	for path, want := range map[string]string{image: "annotation trueup.dev/ignore", "spec.replicas": "annotation trueup.dev/on-update"} {
		if got := decide(t, "{onUpdate: preserve}", subject, edit(path)); got.Rule != want {
			t.Errorf("%s gives %+v", path, got)
		}
	}
	if err := policy.ValidateAnnotations(map[string]string{"trueup.dev/preserve": "true"}); err == nil {
		t.Error(`trueup.dev/preserve: "true" would silently preserve nothing`)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for rule, want := range map[string]string{
		"onUpdate: keep":                     `rule 2, onUpdate: "keep" is not an action`,
		"names: [web]":                       "rule 2: it decides nothing",
		"onAdded: fail, names: []":           "rule 2, names: the list is empty",
		"onAdded: fail, paths: ['a/[']":      "rule 2, paths",
		"onAdded: fail, kinds: [deployment]": "rule 2, kinds",
		"onAdded: fail, labels: 'a in b'":    "rule 2, labels",
		"onAdded: fail, by: robot":           "rule 2, by",
		"onAdded: fail, fields: ['a[0]']":    "rule 2, fields",
		"onAdded: preserve, until: 2d":       "rule 2, until",
		"onAdded: fail, until: 2h":           "only a preserved value can end",
	} {
		if _, err := compile(t, "{onAdded: ignore}, {"+rule+"}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", rule, err, want)
		}
	}
}

func BenchmarkFiveHundredRulesThatDoNotMatch(b *testing.B) {
	for name, rule := range map[string]policy.Rule{
		"kinds": {Kinds: []string{"Secret"}, OnUpdate: policy.Fail},
		"paths": {Paths: []string{"infra/**"}, OnUpdate: policy.Fail},
	} {
		p, err := policy.New(slices.Repeat([]policy.Rule{rule}, 500))
		if err != nil {
			b.Fatal(err)
		}
		b.Run(name, func(b *testing.B) {
			for q := edit(image); b.Loop(); {
				scoped, _ := p.SelectRules(web)
				scoped.Decide(q)
			}
		})
	}
}
