package render_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/trueup-dev/trueup/internal/filetree/treetest"
	"github.com/trueup-dev/trueup/internal/render"
)

type files = treetest.Files

var roomy = render.Limits{FileSize: 64 << 20, Objects: 100_000, Time: 10 * time.Minute, Memory: 2 << 30}

var pool = render.NewPool(roomy)

func TestMain(m *testing.M) {
	render.ServeIfWorker()
	code := m.Run()
	pool.Close()
	os.Exit(code)
}

func renderApp(t *testing.T, tree files) render.Result {
	t.Helper()
	return pool.Render(t.Context(), treetest.New(tree), render.Request{Dir: "app"}, render.Inputs{})
}

// objects returns each object's JSON, and fails the test on an error.
func objects(t *testing.T, tree files) []string {
	t.Helper()
	result := renderApp(t, tree)
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	var all []string
	for _, d := range result.Objects {
		all = append(all, string(d.JSON))
	}
	slices.Sort(all)
	return all
}

func wantError(t *testing.T, result render.Result, texts ...string) {
	t.Helper()
	if result.Err == nil || len(result.Objects) > 0 {
		t.Fatalf("want an error with %q, got %v and %d objects", texts, result.Err, len(result.Objects))
	}
	for _, text := range texts {
		if !strings.Contains(result.Err.Error(), text) {
			t.Errorf("the error lacks %q: %v", text, result.Err)
		}
	}
}

// bothWays runs a test on one file, as a plain manifest and under a kustomization.
func bothWays(t *testing.T, name, content string, test func(*testing.T, files)) {
	t.Helper()
	t.Run(name+"/plain", func(t *testing.T) { test(t, files{"app/m.yaml": content}) })
	t.Run(name+"/kustomized", func(t *testing.T) {
		test(t, files{"app/m.yaml": content, "app/kustomization.yaml": "resources: [m.yaml]"})
	})
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  text: |\n    é\n    two\n"
}

func configMapJSON(name string) string {
	return `{"apiVersion":"v1","data":{"text":"é\ntwo\n"},"kind":"ConfigMap","metadata":{"name":"` + name + `"}}`
}

func inUTF16(text string, bigEndian bool) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		pair := []byte{byte(unit), byte(unit >> 8)}
		if bigEndian {
			slices.Reverse(pair)
		}
		encoded = append(encoded, pair...)
	}
	return string(encoded)
}

func item(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(document, "\n"), "\n", "\n  ") + "\n"
}

var savings = map[string]func(string) string{
	"as it is":  func(text string) string { return text },
	"BOM":       func(text string) string { return "\uFEFF" + text },
	"CRLF":      func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"CR":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"UTF-16 LE": func(text string) string { return inUTF16(strings.ReplaceAll(text, "\n", "\r\n"), false) },
	"UTF-16 BE": func(text string) string { return inUTF16(text, true) },
	"framed":    func(text string) string { return "# head\n---\n" + text + "--- # end\n# nothing\n---\n" },
	"directive": func(text string) string { return "%YAML 1.1\n---\n" + text + "...\n" },
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	a, b := configMap("one"), configMap("two")
	exported := strings.Replace(b, "metadata:\n", `status: {}
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{}'
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {trueup.dev/agent: other}
  managedFields: [{manager: kubectl}]
  resourceVersion: "12"
  uid: 5c1f
`, 1)
	forms := map[string]string{
		"joined with BOMs":  "\uFEFF" + a + "---\n\uFEFF" + b,
		"BOM before ---":    a + "\uFEFF---\n" + b,
		"empty documents":   "---\n---\n" + a + "---\n\n---\n---\n---\n" + b + "---",
		"end, then start":   a + "...\n---\n" + b,
		"List":              "apiVersion: v1\nkind: List\nitems:\n" + item(a) + item(exported),
		"typed List":        a + "---\napiVersion: v1\nkind: ConfigMapList\nitems:\n" + item(b) + "---\napiVersion: v1\nkind: List\nitems: []\n",
		"JSON":              configMapJSON("one") + "\n---\n" + strings.ReplaceAll(configMapJSON("two"), ",", ",\n\t"),
		"JSON List":         `{"kind": "List", "apiVersion": "v1", "items": [` + configMapJSON("one") + "," + configMapJSON("two") + "]}",
		"exported":          a + "---\n" + exported,
		"indented":          a + "---\n  " + strings.ReplaceAll(b, "\n", "\n  "),
		"local only":        a + "---\n" + b + "---\n" + strings.Replace(configMap("x"), "metadata:", "metadata:\n  annotations: {config.kubernetes.io/local-config: 'true'}", 1),
		"anchors and merge": "kind: List\napiVersion: v1\nitems:\n- &first " + configMapJSON("one") + "\n- {<<: *first, metadata: {name: two}}\n",
	}
	for name, save := range savings {
		forms[name] = save(a + "---\n" + b)
	}
	for name, content := range forms {
		bothWays(t, name, content, func(t *testing.T, tree files) {
			t.Helper()
			if got := objects(t, tree); !slices.Equal(got, []string{configMapJSON("one"), configMapJSON("two")}) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestKustomizationsPatchesAndEnvFilesAsPeopleSaveThem(t *testing.T) {
	const kustomization = "resources:\n- my app/café@1+.yaml\npatches:\n- path: patch.yaml\n" +
		"configMapGenerator:\n- name: env\n  envs: [vars.env]\n  files: [raw.bin]\ngeneratorOptions: {disableNameSuffixHash: true}\n"
	raw := inUTF16("stays\r\nas it is", false)
	want := []string{
		`{"apiVersion":"v1","binaryData":{"raw.bin":"` + base64.StdEncoding.EncodeToString([]byte(raw)) + `"},"data":{"A":"é","B":"2"},"kind":"ConfigMap","metadata":{"name":"env"}}`,
		strings.Replace(configMapJSON("c"), "é", "patched", 1),
	}
	for name, save := range savings {
		env := save
		if name == "framed" || name == "directive" {
			env = savings["as it is"]
		}
		got := objects(t, files{
			"app/kustomization.yaml": save(kustomization), "app/my app/café@1+.yaml": save(configMap("c")),
			"app/patch.yaml": save(strings.Replace(configMap("c"), "é", "patched", 1)), "app/vars.env": env("A=é\nB=2\n"), "app/raw.bin": raw,
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestFaultsNameTheFileLineAndCause(t *testing.T) {
	a := configMap("one")
	bomb := a + "  l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	for name, c := range map[string]struct {
		content string
		says    []string
	}{
		"JSON stream":        {configMapJSON("one") + "\n" + configMapJSON("two"), []string{"m.yaml:", "a second document", "---"}},
		"only ... between":   {a + "...\n" + a, []string{"m.yaml:", "a second document"}},
		"on the --- line":    {a + "--- " + configMapJSON("two") + "\n", []string{"m.yaml:9", "on the line after ---"}},
		"no separator":       {a + configMap("two"), []string{"m.yaml:9", `"apiVersion" is repeated`, "---"}},
		"repeated key":       {a + "---\n" + a + "  text: again\n", []string{"m.yaml:18", `"text" is repeated`}},
		"misspelt":           {strings.Replace(a, "apiVersion", "apiversion", 1), []string{"m.yaml:1", "no apiVersion"}},
		"no kind":            {"apiVersion: v1\nmetadata: {name: a}", []string{"m.yaml:1", "no kind"}},
		"generateName":       {"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", []string{"m.yaml:1", "no metadata.name"}},
		"numeric key":        {a + "  5432: db\n", []string{"m.yaml:9", "quote it"}},
		"numeric label":      {strings.Replace(a, "metadata:", "metadata:\n  labels: {v: 1.0}", 1), []string{"m.yaml: ConfigMap one", `"v" in metadata.labels`, "quote it"}},
		"tab":                {a + "\tx: y\n", []string{"m.yaml:", "indent with spaces"}},
		"Latin-1":            {strings.Replace(a, "é", "\xe9", 1), []string{"m.yaml:", "save it as UTF-8"}},
		"template":           {a + "  x: {{ .Values.x }}\n", []string{"m.yaml:9", "template"}},
		"merge conflict":     {a + "<<<<<<< HEAD\n  x: a\n=======\n  x: b\n>>>>>>> topic\n", []string{"m.yaml:9", "conflict markers"}},
		"non-breaking space": {strings.Replace(a, "kind: ", "kind:\u00a0", 1), []string{"m.yaml:2", "non-breaking space"}},
		"Markdown fence":     {"```yaml\n" + a + "```\n", []string{"m.yaml:1", "Markdown fence"}},
		"circular anchor":    {a + "spec: &self {again: *self}\n", []string{"m.yaml:9", "circle"}},
		"nested aliases":     {bomb, []string{"m.yaml:", "nested aliases"}},
		"not an object":      {"- a\n- b\n", []string{"m.yaml:1", "expected an object"}},
		"LFS pointer":        {"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1\n", []string{"m.yaml is a Git LFS pointer"}},
		"SOPS":               {a + "sops:\n  mac: ENC[AES256_GCM,data:x]\n", []string{"m.yaml is encrypted with SOPS", "sops.secret"}},
		"policy annotation":  {strings.Replace(a, "metadata:", "metadata:\n  annotations: {trueup.dev/on-update: keep}", 1), []string{"m.yaml", `"keep" is not an action`}},
	} {
		bothWays(t, name, c.content, func(t *testing.T, tree files) {
			t.Helper()
			wantError(t, renderApp(t, tree), c.says...)
		})
	}
}

func TestFaultsOfKustomizations(t *testing.T) {
	for kustomization, says := range map[string][]string{
		"resources: [a.yaml]\nresources: [b.yaml]":                           {"app/kustomization.yaml:2", `"resources" is repeated`},
		"resources: [a.yaml]\nResources: [b.yaml]":                           {"app/kustomization.yaml:2", "another letter case"},
		"resources: [a.yaml]\n---\nresources: [b.yaml]":                      {"app/kustomization.yaml:3", "second one would be ignored"},
		"resource: [a.yaml]":                                                 {"app/kustomization.yaml", `unknown field "resource"`},
		"resources: [c.yaml]":                                                {"app/kustomization.yaml names app/c.yaml, which does not exist"},
		"resources: [../base]":                                               {"base/kustomization.yaml names base/gone.yaml"},
		"resources: [a.yaml, ./a.yaml]":                                      {"app/kustomization.yaml: kustomize:", "already registered"},
		"resources: [../../app/a.yaml]":                                      {"app/kustomization.yaml", "outside the repository"},
		"resources: [/etc/hostname]":                                         {"outside the repository"},
		"resources: [up/a.yaml]":                                             {"outside the repository"},
		"configMapGenerator: [{name: c, files: [absolute]}]":                 {"app/absolute leads outside the repository"},
		"resources: [loop]":                                                  {"loop of symbolic links"},
		"resources: ['https://u:pw@git.invalid/r//d?ref=v1']":                {"names https://***@git.invalid/r//d:", "nothing remote"},
		"resources: ['git@git.invalid:team/r.git']":                          {"nothing remote"},
		"{helmCharts: [{name: x}], helmGlobals: {configHome: /tmp}}":         {"configHome could make helm run plugins"},
		"helmChartInflationGenerator: [{chartName: x}]":                      {"the old form of helmCharts"},
		"generators: ['{apiVersion: x/v1, kind: Run, metadata: {name: r}}']": {"plugins disabled"},
	} {
		t.Run(kustomization, func(t *testing.T) {
			wantError(t, renderApp(t, files{
				"app/kustomization.yaml": kustomization, "app/a.yaml": configMap("a"), "app/b.yaml": configMap("b"),
				"base/kustomization.yaml": "resources: [gone.yaml]", "app/up": "-> ../..", "app/absolute": "-> /etc/hostname", "app/loop": "-> loop",
			}), says...)
		})
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	const canary = "CANARY123"
	secret := func(rest string) string { return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n" + rest }
	good := secret("stringData: {pw: " + canary + "}\n")
	check := func(t *testing.T, tree files) {
		t.Helper()
		result := renderApp(t, tree)
		wantError(t, result, "app/")
		for _, form := range []string{"CANARY", "Q0FOQVJZ", "67 65 78", "987654321"} {
			if strings.Contains(result.Err.Error(), form) {
				t.Errorf("the error leaks: %v", result.Err)
			}
		}
	}
	for name, content := range map[string]string{
		"alias":        secret("stringData:\n  pw: *" + canary),
		"tag":          secret("stringData:\n  pw: !!int " + canary),
		"number":       secret("stringData:\n  pw: 987654321"),
		"numeric key":  secret("stringData:\n  pw: " + canary + "\n  987654321: x"),
		"no space":     secret("stringData: {pw:" + canary + "}"),
		"scalar":       secret("stringData: " + canary),
		"list":         secret("stringData:\n  pw: [" + canary + "]"),
		"not base64":   secret("data:\n  pw: " + canary + "!"),
		"open quote":   secret("stringData:\n  pw: \"" + canary),
		"on --- line":  good + "--- " + canary + "\n",
		"no name":      strings.Replace(good, "name: s", "title: s", 1),
		"in a List":    "kind: List\napiVersion: v1\nitems:\n" + item(strings.Replace(good, "kind", "knid", 1)),
		"bad metadata": strings.Replace(good, "name: s", "name: s\n  labels: [x]", 1),
	} {
		bothWays(t, name, content, check)
	}
	for name, kustomization := range map[string]string{
		"bad literal":     "secretGenerator: [{name: s, literals: [" + canary + ", pw=" + canary + "x]}]",
		"repeated key":    "secretGenerator: [{name: s, literals: [pw=" + canary + ", pw=" + canary + "]}]",
		"literal as map":  "secretGenerator: [{name: s, literals: [{pw: " + canary + "}]}]",
		"bad env":         "secretGenerator: [{name: s, envs: [bad.env]}]",
		"as a file":       "secretGenerator: [{name: s, literals: [pw=" + canary + "], behavior: merge}]",
		"JSON patch":      "resources: [s.yaml]\npatches: [{target: {kind: Secret}, patch: '[{op: test, path: /stringData/pw, value: " + canary + "x}]'}]",
		"broken patch":    "resources: [s.yaml]\npatches: [{target: {name: s}, patch: 'pw: [" + canary + "x'}]",
		"no target":       "resources: [s.yaml]\npatches: [{patch: '- {op: add, path: /x, value: " + canary + "x}'}]",
		"literal as file": "secretGenerator: [{name: s, files: [pw=" + canary + "]}]",
		"lost patch":      "patches: [{patch: " + fmt.Sprintf("%q", good) + "}]",
		"patch file":      "patches: [{path: s.yaml}]",
		"replacement":     "resources: [s.yaml]\nreplacements: [{source: {kind: Secret, fieldPath: stringData.pw, options: {delimiter: '-', index: 5}}, targets: [{select: {kind: Secret}, fieldPaths: [type]}]}]",
		"old patch":       "resources: [s.yaml]\npatchesStrategicMerge: [" + fmt.Sprintf("%q", strings.Replace(good, "name: s", "x: y", 1)) + "]",
	} {
		t.Run(name, func(t *testing.T) {
			check(t, files{"app/kustomization.yaml": kustomization, "app/s.yaml": good, "app/bad.env": "pw=" + canary + "\xff\n"})
		})
	}
}

func TestPlainDirectory(t *testing.T) {
	result := pool.Render(t.Context(), treetest.New(files{
		"app/A.YAML": configMap("upper"), "app/deep/er/b.yml": configMap("deep"), "app/c.Json": configMapJSON("json"),
		"app/link.yaml": "-> ../shared/linked.yaml", "shared/linked.yaml": configMap("linked"),
		"app/allow.yaml":               "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: list}",
		"app/built/kustomization.yaml": "namePrefix: p-\nresources: [../../shared/linked.yaml]\nconfigMapGenerator: [{name: gen, options: {disableNameSuffixHash: true}}]",
		"app/built/unlisted.yaml":      configMap("unlisted"),
		"app/README.md":                "#", "app/.hidden.yaml": "{", "app/.github/ci.yaml": "{", "app/deep/values.yaml": "{", "app/tests/t.yaml": "{",
	}), render.Request{Dir: "app", Exclude: []string{"values.yaml", "tests/**"}}, render.Inputs{})
	var got []string
	for _, d := range result.Objects {
		got = append(got, d.ID.Name+" "+d.File)
	}
	want := []string{
		"upper app/A.YAML", "list app/allow.yaml", "p-linked shared/linked.yaml", "p-gen app/built/kustomization.yaml",
		"json app/c.Json", "deep app/deep/er/b.yml", "linked app/link.yaml",
	}
	if result.Err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, result.Err)
	}
	wantError(t, renderApp(t, files{"app/Kustomization.YAML": "resources: []"}), "rename it to kustomization.yaml")
	wantError(t, renderApp(t, files{"app/values.yaml": "replicas: 2"}), "app/values.yaml:1", "add it to the sync's exclude")
	wantError(t, renderApp(t, files{"app/sub/up": "-> .."}), "a link to a directory that holds it")
}

func TestInputsTellWhenToRenderAgain(t *testing.T) {
	before := files{
		"app/built/kustomization.yaml": "resources: [../../base]", "app/built/notes.txt": "x", "app/link.yaml": "-> ../one.yaml",
		"base/kustomization.yaml": "resources: [c.yaml]", "base/c.yaml": configMap("c"), "one.yaml": configMap("one"), "two.yaml": configMap("two"),
	}
	inputs := renderApp(t, before).Inputs
	for file, matters := range map[string]bool{
		"base/c.yaml": true, "base/kustomization.yml": true, "app/new.yaml": true, "app/kustomization.yaml": true, "one.yaml": true, "app/link.yaml": true,
		"base/unlisted.yaml": false, "app/built/notes.txt": false, "two.yaml": false, "other/x.yaml": false,
	} {
		after := files{file: "-> ../two.yaml"}
		for name, content := range before {
			if name != file {
				after[name] = content
			}
		}
		if inputs.IsUnchanged(treetest.New(after)) == matters {
			t.Errorf("a change to %s matters: %t, but the inputs say otherwise", file, matters)
		}
	}
}

func TestOneOverlaysSchemaDoesNotReachAnother(t *testing.T) {
	const schema = `{"definitions": {"Gadget": {"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Gadget"}],
		"properties": {"parts": {"type": "array", "x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge", "items": {"type": "object"}}}}}}`
	gadget := func(part string) string {
		return "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}, parts: [{name: " + part + "}]}"
	}
	for _, own := range []bool{false, true, false, true} {
		kustomization := "resources: [g.yaml]\npatches: [{path: p.yaml}]\n"
		if own {
			kustomization += "openapi: {path: schema.json}"
		}
		got := objects(t, files{"app/kustomization.yaml": kustomization, "app/g.yaml": gadget("old"), "app/p.yaml": gadget("new"), "app/schema.json": schema})
		if merged := strings.Contains(got[0], "old"); merged != own {
			t.Fatalf("with its own schema: %t; got %s", own, got[0])
		}
	}
}

func TestLimitsRefuseAndThePoolLives(t *testing.T) {
	var many []string
	for i := range 3000 {
		many = append(many, configMap(fmt.Sprint("c", i)))
	}
	large := files{"app/kustomization.yaml": "namePrefix: p-\nresources: [m.yaml]", "app/m.yaml": strings.Join(many, "---\n")}
	plain := files{"app/m.yaml": large["app/m.yaml"]}
	for name, c := range map[string]struct {
		tighten func(*render.Limits)
		tree    files
	}{
		"limits.fileSize":     {func(l *render.Limits) { l.FileSize = 1000 }, large},
		"limits.objects":      {func(l *render.Limits) { l.Objects = 10 }, plain},
		"limits.renderTime":   {func(l *render.Limits) { l.Time = time.Millisecond }, large},
		"limits.renderMemory": {func(l *render.Limits) { l.Memory = 16 << 20 }, large},
	} {
		limits := roomy
		c.tighten(&limits)
		tight := render.NewPool(limits)
		wantError(t, tight.Render(t.Context(), treetest.New(c.tree), render.Request{Dir: "app"}, render.Inputs{}), "app", "raise "+name)
		if name != "limits.renderTime" {
			if next := tight.Render(t.Context(), treetest.New(files{"a.yaml": configMap("a")}), render.Request{Dir: "."}, render.Inputs{}); len(next.Objects) != 1 {
				t.Errorf("after %s, the next render gave %v", name, next.Err)
			}
		}
		tight.Close()
	}
}

func TestACrashOfKustomizeIsAnError(t *testing.T) {
	wantError(t, renderApp(t, files{
		"app/kustomization.yaml": "resources: [c.yaml]\nopenapi: {path: schema.json}\npatches: [{path: c.yaml}]", "app/c.yaml": configMap("c"), "app/schema.json": "{",
	}), "app: kustomize crashed")
	objects(t, files{"app/c.yaml": configMap("c")})
}
