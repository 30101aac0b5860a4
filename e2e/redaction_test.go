package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// vaultCRD has each construct whose values become part of a field path: a set, a list with keys, and a map.
const vaultCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.example.com}, spec: {group: $NS.example.com,
  scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
  properties: {value: {type: string}, members: {type: array, x-kubernetes-list-type: set, items: {type: string}}, byKey: {type: object, additionalProperties: {type: string}},
    items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id], items: {type: object, required: [id], properties: {id: {type: string}, size: {type: integer}}}}}}}}}}]}}
`

// generateSecret returns a random value of the given class. A short one has only characters that no output has.
func generateSecret(random *rand.Rand, class int) string {
	draw := func(alphabet string, length int) string {
		runes, value := []rune(alphabet), make([]rune, length)
		for i := range value {
			value[i] = pick(random, runes...)
		}
		return string(value)
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	switch class % 5 {
	case 0:
		return draw("^§¤Ж", 1+random.IntN(3))
	case 1:
		return draw(letters, 2) + draw("!#%&'\"()*+,-./;<=>?@[\\]^_`{|}~"+letters[:20], 14)
	case 2:
		return draw(letters, 9) + "\n  " + draw(letters, 2) + " " + draw(letters, 8) + "\n"
	case 3:
		return draw("äöüßéñдлжщ漢字鍵🔑🙂", 8)
	default:
		return draw(letters, 12)
	}
}

// listLeakSigns returns texts that show part of value if an output has one of them.
func listLeakSigns(value string) []string {
	const windowSize = 6
	signs, runes := []string{}, []rune(value)
	for i := range max(len(runes)-windowSize+1, 1) {
		window := string(runes[i:min(i+windowSize, len(runes))])
		signs = append(signs, window, strings.Trim(strconv.QuoteToASCII(window), `"`), strings.Trim(string(object.Encode(window)), `"`), url.QueryEscape(window))
	}
	if len(value) >= windowSize {
		signs = append(signs, base64.RawStdEncoding.EncodeToString([]byte(value))[:8], hex.EncodeToString([]byte(value))[:12])
	}
	return signs
}

// quoteEverything is what a careless webhook says: each value and key of the new and the stored object, in many forms.
func quoteEverything(request *admissionv1.AdmissionRequest, variant int) string {
	var values []string
	for _, raw := range [][]byte{request.Object.Raw, request.OldObject.Raw} {
		var content struct {
			Data map[string][]byte
			Spec map[string]any
		}
		_ = json.Unmarshal(raw, &content)
		for _, value := range content.Data {
			values = append(values, string(value))
		}
		byKey, _ := content.Spec["byKey"].(map[string]any)
		values = slices.Concat(values, object.ListScalars(content.Spec), slices.Collect(maps.Keys(byKey)))
	}
	message := "rejected by policy:"
	for _, value := range values {
		message += " " + []string{
			value, "inside" + value + "word", strconv.QuoteToASCII(value), url.QueryEscape(value), string(object.Encode(value)),
			base64.StdEncoding.EncodeToString([]byte("user:" + value)), hex.EncodeToString([]byte(value)), fmt.Sprintf("%.7s...", value),
		}[variant%8] + " and then,"
	}
	return message
}

func TestRandomSecretsReachNoOutput(t *testing.T) {
	t.Parallel()
	count, random := envNumber(t, "TRUEUP_SECRETS", 10), seeded(t, 0)
	w := newTestEnv(t, plain, "logLevel: debug\nsyncs: [{path: 'apps/*', namespace: $NS, sops: {secret: age}}, {path: vars, namespace: $NS, substitute: {from: [{secret: vars}]}}]\n"+
		"rules: [{names: ['*-0', '*-2', '*-4'], onUpdate: preserve}]")
	w.WriteSecret("age", files{"key": ageKey})
	w.InstallCRDs(vaultCRD)
	w.Create(secret("vars", ""))
	var isDenying atomic.Bool
	var requestCount atomic.Int64
	w.StartAdmissionWebhook("secrets, gadgets", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		message := quoteEverything(request, int(requestCount.Add(1)))
		isAllowed := !isDenying.Load() || request.Name == "vars"
		return admissionv1.AdmissionResponse{Allowed: isAllowed, Warnings: []string{strings.ReplaceAll(message, "\n", " ")}, Result: &metav1.Status{Message: message}}
	})

	var secrets []string
	var objectRefs []string
	// rotate gives each object new secrets: in a Secret's data, in an encrypted file, and in a variable.
	rotate := func() (changes files, variables string) {
		changes, objectRefs = files{}, nil
		plaintext, data := files{}, map[string]string{}
		for i := range count {
			value := generateSecret(random, i)
			// Substitution reads its result as YAML, and drops line breaks.
			variable := strings.NewReplacer("\n", "", " ", "").Replace(value)
			secrets, data[fmt.Sprint("V", i)] = append(secrets, value, variable), variable
			quoted := string(object.Encode(value))
			changes[fmt.Sprintf("apps/a%d/secret.json", i)] = fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "plain-%d"}, "stringData": {"key": %s}}`, i, quoted)
			plaintext[fmt.Sprintf("apps/a%d/sealed.yaml", i)] = gadget(fmt.Sprint("sealed-", i), fmt.Sprintf("value: %s, members: [%[1]s], items: [{id: %[1]s, size: 1}]", quoted))
			changes[fmt.Sprintf("vars/%d.yaml", i)] = gadget(fmt.Sprint("filled-", i), fmt.Sprintf("value: 'x${V%d}', members: ['m${V%[1]d}'], byKey: {'k${V%[1]d}': v}, items: [{id: 'i${V%[1]d}', size: 1}]", i))
			objectRefs = append(objectRefs, fmt.Sprint("secret/plain-", i), fmt.Sprint("gadget/sealed-", i), fmt.Sprint("gadget/filled-", i))
		}
		return merged(changes, w.EncryptFiles(plaintext, "--encrypted-regex", "^(value|members|id)$")), "stringData: " + string(object.Encode(data))
	}
	outputs := map[string]string{}
	runCommands := func(stage string, commands ...string) {
		for _, command := range commands {
			outputs[stage+": "+command], _ = w.RunTrueup(strings.Fields(command)...)
		}
		for name, text := range w.CollectOutputs() {
			outputs[stage+": "+name] = text
		}
	}
	withConfig := " --config " + w.buildRunArgs()[2] + " "
	diffs := []string{"diff" + withConfig + w.remote.Work, "diff -o json" + withConfig + w.remote.Work, "diff -o yaml" + withConfig + w.remote.Work, "diff -o markdown" + withConfig + w.remote.Work}

	changes, variables := rotate()
	w.Patch("operator", "secret/vars", variables)
	w.Deploy(changes)
	for i := range count {
		w.Patch("kubectl-edit", fmt.Sprint("secret/plain-", i), "stringData: {key: edited}")
		for _, name := range []string{"sealed", "filled"} {
			w.Patch("kubectl-edit", fmt.Sprintf("gadget/%s-%d", name, i), "spec: {value: edited, members: null, byKey: null, items: null}")
		}
	}
	w.WaitForField(objectRefs[len(objectRefs)-1], "spec.items[id="+strconv.Quote("i"+secrets[len(secrets)-1])+"].size", "1")
	w.WaitForEvent("DriftPreserved Gadget/filled-0", `spec.members[="***`)
	w.ExpectWrites(w.Restart)
	commands := []string{"status --all", "status -o json", "render" + withConfig}
	for _, ref := range objectRefs[:15] {
		commands = append(commands, "explain -n $NS -o json"+withConfig+strings.Replace(ref, "gadget", "gadget.$NS.example.com", 1))
	}
	runCommands("drift", append(commands, diffs[0])...)
	expectText(t, outputs["drift: "+commands[4]], `"situation": "onUpdate"`)

	w.Stop()
	changes, variables = rotate()
	w.Save(changes)
	w.Patch("operator", "secret/vars", variables)
	runCommands("preview", diffs...)
	expectText(t, outputs["preview: "+diffs[3]], "update Gadget."+w.ns+".example.com "+w.ns+"/filled-1")

	isDenying.Store(true)
	w.Push(nil)
	w.Start()
	w.WaitForStatus("vars", inventory.Failed)
	w.WaitForEvent("SyncFailed", "hook.example.com", "rejected by policy")
	runCommands("denial", append(diffs, "status --all", "status -o json", commands[4])...)

	isDenying.Store(false)
	w.Restart()
	w.ExpectAllSynced()
	runCommands("rotation", "status --all")

	for name, text := range outputs {
		for _, value := range secrets {
			for _, sign := range listLeakSigns(value) {
				if index := strings.Index(text, sign); index >= 0 {
					t.Fatalf("%s shows %q of the secret %q: %s", name, sign, value, text[max(index-300, 0):min(index+100, len(text))])
				}
			}
		}
	}
}

func TestDiffShowsNoValueThatAWebhookInjected(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.StartAdmissionWebhook("configmaps", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		var content struct{ Data map[string]string }
		_ = json.Unmarshal(request.Object.Raw, &content)
		version, isReference := strings.CutPrefix(content.Data["password"], "vault:")
		if !isReference {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		patch := fmt.Sprintf(`[{"op": "replace", "path": "/data/password", "value": "CANARY-%s"}]`, version)
		return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	})
	w.Deploy(files{"app/c.yaml": configMap("c", "password: 'vault:v1', colour: red")})
	w.ExpectField("configmap/c", "data.password", "CANARY-v1")
	w.Save(files{"app/c.yaml": configMap("c", "password: 'vault:v2', colour: blue")})
	for _, format := range []string{"", "-o json ", "-o yaml ", "-o markdown "} {
		if out := w.ExpectCommandOutput(1, "diff "+format+w.remote.Work, "data.password", "vault:v2", "red", "blue"); strings.Contains(out, "CANARY") {
			t.Errorf("diff %sshows the injected value:\n%s", format, out)
		}
	}
	if out := w.ExpectCommandOutput(0, "explain configmap/c -n $NS --dir "+w.remote.Work, "vault:v2"); strings.Contains(out, "CANARY") {
		t.Errorf("explain shows the injected value:\n%s", out)
	}
}

func TestRenderMasksASecretWhoseKindIsMistyped(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFiles(t, dir, files{"s.yaml": manifest("v1", "secret", "s", "", "stringData: {password: CANARY}")})
	if out := mustRun(t, binary, "render", dir); strings.Contains(out, "CANARY") || !strings.Contains(out, "password") {
		t.Errorf("render printed:\n%s", out)
	}
}
