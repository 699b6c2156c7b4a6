/* commands.c: the table of commands. */
#include "cli/cli.h"

static int load_config(lockstep_config **config, lockstep_job *job, const cli_arguments *arguments,
                       lockstep_error *err) {
    const char *name = arguments->operands.count ? arguments->operands.items[0] : NULL;
    return lockstep_config_load(config, job, name, arguments->overrides, err);
}

static int train(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                 lockstep_error *err) {
    (void)answer;
    if (!arguments->operands.count && !arguments->overrides.count)
        return cli_bad_usage(err, "too few arguments; usage: lockstep train CONFIG [KEY=VALUE...]");
    lockstep_config *config;
    int status = load_config(&config, job, arguments, err);
    lockstep_train_request request = {config, .restart = arguments->options[OPTION_RESTART]};
    if (!status && arguments->options[OPTION_EVENTS] && lockstep_job_rank(job) == 0)
        cli_print_output_event(lockstep_config_output(config));
    if (!status) status = lockstep_train(job, &request, err);
    lockstep_config_free(config);
    return status;
}

static int plan(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                lockstep_error *err) {
    lockstep_config *config;
    int status = load_config(&config, job, arguments, err);
    lockstep_plan_request request = {config, arguments->ranks, arguments->options[OPTION_GPU]};
    if (!status)
        status = (arguments->options[OPTION_GRAPH] ? lockstep_plan_graph
                                                   : lockstep_plan)(answer, job, &request, err);
    lockstep_config_free(config);
    return status;
}

static lockstep_model_request model_request(const cli_arguments *arguments) {
    lockstep_strings operands = arguments->operands;
    return (lockstep_model_request){
        operands.items[0], {operands.items + 1, operands.count - 1}, arguments->overrides};
}

static int eval(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                lockstep_error *err) {
    lockstep_model_request request = model_request(arguments);
    return lockstep_eval(answer, job, &request, err);
}

static int predict(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                   lockstep_error *err) {
    (void)answer;
    lockstep_model_request request = model_request(arguments);
    return lockstep_predict(job, &request, arguments->options[OPTION_OUT], err);
}

static int pack(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                lockstep_error *err) {
    (void)answer;
    lockstep_pack_request request = {.sources = arguments->operands,
                                     .overrides = arguments->overrides,
                                     .labels = arguments->options[OPTION_LABELS],
                                     .out = arguments->options[OPTION_OUT],
                                     .shards = arguments->shards,
                                     .shuffle = arguments->options[OPTION_SHUFFLE]};
    return lockstep_pack(job, &request, err);
}

static int inspect(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                   lockstep_error *err) {
    lockstep_inspect_request request = {arguments->operands, arguments->overrides};
    return lockstep_inspect(answer, job, &request, err);
}

static int export(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                  lockstep_error *err) {
    (void)answer;
    return lockstep_export(job, arguments->operands.items[0], arguments->options[OPTION_OUT], err);
}

static int report(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                  lockstep_error *err) {
    (void)answer;
    return lockstep_report(job, arguments->operands.items[0], arguments->options[OPTION_OUT], err);
}

static int doctor(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
                  lockstep_error *err) {
    return lockstep_doctor(answer, job, arguments->overrides, err);
}

const cli_command cli_commands[] = {
    {
        .name = "train",
        .usage = "[CONFIG] [KEY=VALUE...] [--restart] [--overwrite]",
        .summary = "Trains a model, or resumes its run",
        .details =
            "CONFIG is a YAML file, or the name of a shipped config. Each KEY=VALUE overrides it.\n"
            "The manual's config.md lists the keys, and an unknown name lists the shipped "
            "configs.\n"
            "USR1, TERM, HUP or INT writes a checkpoint and exits with 75; the same command "
            "resumes.\n\n"
            "  --restart    start over, and delete the run and models in the output folder\n"
            "  --overwrite  replace files there that have a run's names but are not this run's\n\n"
            "Examples:\n"
            "  lockstep train fashion-mnist train=train.h5 validation=test.h5\n"
            "  lockstep train onnx=model.onnx train=photos normalize=imagenet epochs=10\n"
            "  mpirun -np 4 lockstep train my.yaml epochs=30 memory.host=2GiB\n",
        .most_operands = 1,
        .options = TAKES(RESTART) | TAKES(OVERWRITE),
        .takes_overrides = true,
        .stops_on_signal = true,
        .run = train,
    },
    {
        .name = "plan",
        .usage = "[CONFIG] [KEY=VALUE...] [--ranks N] [--gpu NAME] [--graph] [--json]",
        .summary = "Shows the memory and work that training would take, and takes none of it",
        .details =
            "It exits with 3 if the run cannot fit. With shape and classes it needs no data,\n"
            "and with preset=NAME or onnx=FILE not even those, or a config.\n\n"
            "  --ranks N   plan for N ranks, each with this process's caps\n"
            "  --gpu NAME  plan for a t4, v100, l4, a10g, a100, h100 or h200; none is needed\n"
            "  --graph     also list the model's ops with their shapes, and what a step runs\n"
            "  --json      print JSON\n\n"
            "Examples:\n"
            "  lockstep plan my.yaml memory.host=512MiB\n"
            "  lockstep plan my.yaml 'shape=[3,224,224]' classes=1000 --gpu t4 --ranks 4\n"
            "  lockstep plan preset=resnet50 batch_size=256 precision=bf16 --gpu h100\n",
        .most_operands = 1,
        .options = TAKES(RANKS) | TAKES(GPU) | TAKES(GRAPH) | TAKES(JSON),
        .takes_overrides = true,
        .run = plan,
    },
    {
        .name = "eval",
        .usage = "MODEL FILE... [KEY=VALUE...] [--json]",
        .summary = "Measures a model's loss, and its accuracy, F1, AUC, MAE or R2",
        .details =
            "MODEL is a run's model or checkpoint. A FILE may also be a folder or a pattern.\n"
            "validation_labels=FILE names labels that are in a file of their own.\n\n"
            "  --json  print JSON\n\n"
            "Example:\n"
            "  lockstep eval runs/fashion-mnist/model.safetensors test.h5\n",
        .least_operands = 2,
        .most_operands = -1,
        .options = TAKES(JSON),
        .takes_overrides = true,
        .stops_on_signal = true,
        .run = eval,
    },
    {
        .name = "predict",
        .usage = "MODEL FILE... --out F.csv|F.h5|F.npy|FOLDER [--overwrite] [KEY=VALUE...]",
        .summary = "Writes a model's answer for each sample, in order",
        .details = "The samples need no labels, and any number of them fits in memory.\n\n"
                   "  --out F.csv  index, label and probability, and for photos the file;\n"
                   "               /dev/stdout or a pipe gets these too\n"
                   "  --out F.h5   /labels, and /probabilities of every class\n"
                   "  --out F.npy  those probabilities alone, as a NumPy array\n"
                   "  --out FOLDER for a model of masks, a PNG for each photo\n"
                   "  --overwrite  replace F even if it is not earlier answers\n\n"
                   "Example:\n"
                   "  lockstep predict runs/pets/model.safetensors photos/ --out answers.csv\n",
        .least_operands = 2,
        .most_operands = -1,
        .options = TAKES(OUT) | TAKES(OVERWRITE),
        .required_options = TAKES(OUT),
        .takes_overrides = true,
        .stops_on_signal = true,
        .run = predict,
    },
    {
        .name = "pack",
        .usage = "SOURCE... --out F.h5 [--labels FILE] [--shards N] [--shuffle] [--overwrite] "
                 "[KEY=VALUE...]",
        .summary = "Converts data into HDF5 that is fast to train from",
        .details =
            "A SOURCE is IDX, CIFAR binary, .npy or CSV, gzipped or not; .npz or MATLAB 5,\n"
            "where FILE:NAME picks arrays; a folder of arrays; a folder of class folders of\n"
            "photos, which stay encoded; or HDF5. The keys are inputs, labels, header, pixels,\n"
            "shape, layout, bad_files, unwritten, seed, max_length and vocabulary.\n\n"
            "  --labels FILE  the labels are in a file of their own\n"
            "  --shards N     write N files, F-00000-of-0000N.h5 and so on\n"
            "  --shuffle      put all the samples in a random order\n"
            "  --overwrite    replace F even if pack did not write it\n\n"
            "Examples:\n"
            "  lockstep pack train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz \\\n"
            "      --out train.h5\n"
            "  lockstep pack digits.csv labels=digit 'shape=[1,28,28]' --out digits.h5\n"
            "  lockstep pack photos/ --out shards/photos.h5 --shards 16 --shuffle\n",
        .least_operands = 1,
        .most_operands = -1,
        .options = TAKES(OUT) | TAKES(LABELS) | TAKES(SHARDS) | TAKES(SHUFFLE) | TAKES(OVERWRITE),
        .required_options = TAKES(OUT),
        .takes_overrides = true,
        .stops_on_signal = true,
        .run = pack,
    },
    {
        .name = "inspect",
        .usage = "FILE... [KEY=VALUE...] [--json]",
        .summary = "Says what data, a model, a checkpoint or an ONNX file holds",
        .details =
            "For data it counts the classes, and says whether the layout will be slow or\n"
            "poorly mixed. It takes the keys of a config's data section.\n"
            "For FILE.onnx it lists parameters and operators, and says if it can be trained.\n\n"
            "  --json  print JSON\n\n"
            "Examples:\n"
            "  lockstep inspect usps.h5:train shuffle_buffer=8MiB\n"
            "  lockstep inspect runs/fashion-mnist/model.safetensors\n",
        .least_operands = 1,
        .most_operands = -1,
        .options = TAKES(JSON),
        .takes_overrides = true,
        .run = inspect,
    },
    {
        .name = "export",
        .usage = "MODEL --out F.onnx|F.safetensors [--overwrite]",
        .summary = "Writes a model as ONNX, or a checkpoint as a plain model",
        .details =
            "The input of ONNX is float32 with channels first and pixels in 0...1; mean and std\n"
            "are inside. Its metadata holds the class names.\n\n"
            "  --overwrite  replace F even if it is another model, or any other file\n\n"
            "Examples:\n"
            "  lockstep export runs/finetune/best.safetensors --out pets.onnx\n"
            "  lockstep export runs/finetune/checkpoint.safetensors --out pets.safetensors\n",
        .least_operands = 1,
        .most_operands = 1,
        .options = TAKES(OUT) | TAKES(OVERWRITE),
        .required_options = TAKES(OUT),
        .run = export,
    },
    {
        .name = "report",
        .usage = "RUN_DIR [--out F.html] [--overwrite]",
        .summary = "Writes one page with a run's curves, mistakes, memory and time",
        .details =
            "The page needs no network. A run that has not ended gives its curves so far.\n\n"
            "  --out F.html  where to write it, instead of RUN_DIR/report.html\n"
            "  --overwrite   replace F even if report did not write it\n\n"
            "Example:\n"
            "  lockstep report runs/fashion-mnist\n",
        .least_operands = 1,
        .most_operands = 1,
        .options = TAKES(OUT) | TAKES(OVERWRITE),
        .run = report,
    },
    {
        .name = "doctor",
        .usage = "[KEY=VALUE...] [--json]",
        .summary = "Shows each rank's memory, device and versions, and tests them",
        .details =
            "Start it as you would start training. The self-test holds a training step to the\n"
            "reference kernels, and sums over the ranks. The keys are backend, threads, timeout,\n"
            "memory.host and memory.device.\n\n"
            "  --json  print JSON\n\n"
            "Examples:\n"
            "  lockstep doctor\n"
            "  mpirun --host gpu1,gpu2 lockstep doctor backend=cuda\n",
        .options = TAKES(JSON),
        .takes_overrides = true,
        .run = doctor,
    },
    {.name = NULL},
};
