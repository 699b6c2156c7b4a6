# Turns hyperparameters.json into the config's name and then KEY=VALUE overrides, each ended by NUL.

def refuse(cause): cause + "\n" | halt_error(2);

# Some of the SDK's classes encode each value as JSON, strings too.
def decoded:
    if type == "string" then [fromjson? | strings][0] // . else tojson end;

def checked:
    if .key | test("\\A[A-Za-z][A-Za-z0-9_.-]*\\z") | not then
        refuse("the hyperparameter \(.key | tojson) is not the name of a setting; remove it")
    elif .value | explode | any(. == 0) then
        refuse("the hyperparameter \(.key) holds a NUL character; remove it")
    elif .key == "output" or .key == "run.output" then
        refuse("the hyperparameter \(.key) cannot be set on SageMaker; set checkpoint_config and output_data_config instead")
    else . end;

with_entries(
    select(.key | startswith("sagemaker_") or . == "_tuning_objective_metric" | not)
    | {key, value: (.value | decoded)}
    | checked)
| if .config // "" | test("\\A[^-]") then . else
    refuse("the hyperparameter config must name a config; set it to a path, or to a shipped one such as fashion-mnist")
  end
| .config, (del(.config) | to_entries[] | "\(.key)=\(.value)")
| . + "\u0000"
