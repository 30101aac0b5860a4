package drift_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

var key = object.Key("0123456789abcdef0123456789abcdef")

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	content, err := object.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// live takes a spec, and for each manager the fieldsV1 below spec.
func live(t *testing.T, spec string, owners ...string) map[string]any {
	t.Helper()
	var entries []string
	for _, owner := range owners {
		name, fields, _ := strings.Cut(owner, " ")
		operation := map[bool]string{true: "Apply", false: "Update"}[name == "trueup"]
		entries = append(entries, fmt.Sprintf("{manager: %s, operation: %s, fieldsV1: {'f:spec': {%s}}}", name, operation, fields))
	}
	return parse(t, fmt.Sprintf("{metadata: {managedFields: [%s]}, spec: {%s}}", strings.Join(entries, ", "), spec))
}

const (
	declared = "cpu: 0.5, flag: false, ports: [{port: 53}], args: [a]"
	answered = "cpu: 500m, ports: [{port: 53, protocol: TCP}], args: [a], defaulted: 1"
	port     = `'k:{"port":53,"protocol":"TCP"}': {.: {}, 'f:port': {}}`
	allOurs  = "trueup 'f:cpu': {}, 'f:flag': {}, 'f:args': {}, 'f:ports': {" + port + "}"
)

func tree(t *testing.T, git string, content map[string]any, baseline drift.Baseline) *drift.Tree {
	t.Helper()
	aligned, err := drift.NewTree(drift.CompareInput{
		Agent: "trueup", Key: key, Git: parse(t, "spec: {"+git+"}"), Live: content, Baseline: baseline, GitChanged: git != declared,
	})
	if err != nil {
		t.Fatal(err)
	}
	return aligned
}

// Inventories store these paths, so their spelling may never change.
func TestBaselineIsTheServersAnswerAtGitsFields(t *testing.T) {
	want := drift.Baseline{
		"spec.cpu": key.DigestValue("500m", true), "spec.flag": "-", "spec.args": key.DigestValue([]any{"a"}, true),
		"spec.ports[port=53,protocol=TCP].port": key.DigestValue(53, true),
	}
	if got := tree(t, declared, live(t, answered, allOurs), nil).BuildBaseline(); !maps.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestThreeWayComparison(t *testing.T) {
	baseline := tree(t, declared, live(t, answered, allOurs), nil).BuildBaseline()
	without := func(owned string) string { return strings.Replace(allOurs, owned, "", 1) }
	edited := live(t, strings.Replace(answered, "500m", "'1'", 1), without("'f:cpu': {}, "), "editor 'f:cpu': {}")
	added := live(t, answered+", extra: 1", allOurs, "editor 'f:extra': {}")
	for name, c := range map[string]struct {
		git  string
		live map[string]any
		want string
	}{
		"as written":           {declared, live(t, answered, allOurs), ""},
		"owners cleared":       {declared, live(t, answered), ""},
		"changed only in Git":  {strings.Replace(declared, "0.5", "2", 1), live(t, answered, allOurs), ""},
		"edited":               {declared, edited, "spec.cpu changed by editor;"},
		"both at once":         {strings.Replace(declared, "0.5", "2", 1), edited, "spec.cpu changed by editor, unsure;"},
		"edited, then dropped": {strings.Replace(declared, "cpu: 0.5, ", "", 1), edited, "spec.cpu added by editor;"},
		"dropped":              {strings.Replace(declared, "cpu: 0.5, ", "", 1), live(t, answered, allOurs), "drop spec.cpu;"},
		"added":                {declared, added, "spec.extra added by editor;"},
		"added, then declared": {declared + ", extra: 2", added, "spec.extra changed by editor;"},
		"added, then agreed":   {declared + ", extra: 1", added, ""},
		"item removed":         {declared, live(t, "cpu: 500m, args: [a]", without(", 'f:ports': {"+port+"}")), "spec.ports[port=53,protocol=TCP] removed by ;"},
	} {
		comparison, got := tree(t, c.git, c.live, baseline).Compare(false), ""
		for _, d := range comparison.Differences {
			got += fmt.Sprintf("%s %s by %s%s;", d.Path, d.Type, d.Manager, map[bool]string{true: ", unsure"}[d.NeedsDryRun])
		}
		for _, path := range comparison.Dropped {
			got += fmt.Sprintf("drop %s;", path)
		}
		if got != c.want {
			t.Errorf("%s gives %q, want %q", name, got, c.want)
		}
	}
}

func TestHandoverTakesOnlyWhatMustGo(t *testing.T) {
	content := live(t, "a: 1, probe: {period: 1}, kept: 1", "trueup 'f:a': {}", "editor 'f:probe': {.: {}, 'f:period': {}}, 'f:kept': {}")
	got := tree(t, "a: 1", content, nil).TransferOwnership(drift.OwnershipTransfer{
		Remove: []field.Path{field.MustParse("spec.probe.period")}, Keep: []field.Path{field.MustParse("spec.kept")},
	})
	want, _ := field.Get(live(t, "", "trueup 'f:a': {}, 'f:probe': {}", "editor 'f:kept': {}"), field.MustParse("metadata.managedFields"))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := tree(t, "", content, nil).TransferOwnership(drift.OwnershipTransfer{Remove: []field.Path{field.MustParse("spec.a")}}); got != nil {
		t.Errorf("a field that is ours alone needs no handover, but got %v", got)
	}
}
