// Secrets are masked in the forms that people write, and harmless things that resemble them stay.
// In each case, what stands between « and » is to become "***". Every secret here is made up.
#include "profile/secrets/secrets.h"

#include "base/numbers.h"
#include "base/text.h"
#include "unit/check.h"

static const char *const texts[] = {
    "train.py --token=«fakefake» --api-key «fake» --hf_token «fake» --epochs 3",
    "env HF_TOKEN=«fake» PGPASSWORD=«fake» AWS_SECRET_ACCESS_KEY=«/Fake+0» python train.py",
    "env MY_SERVICE_TOKEN=«fakefake» HF_TOKEN_READ=«FAKE-0000-0000» DB_PASS=«fake» x",
    "train.py wandb.api_key=«fake» +db.password=«1234» --apiKey «fake» lr=0.1",
    "train.py WANDB.API_KEY «fakefake» SOLVER.LR 0.1",
    "bash -c 'train --password «fake» --fast'",
    "bash -c train --password '«a fake one»' --secret=\"«a \\\" fake»\" --fast",
    "train --password «a\\ fake» --fast",
    "train --password \"«cut before its quo»",
    "--config {\"api_key\": \"«a fake»\", \"lr\": 3, \"token\":\"«fakefake»\",\"max_tokens\":5}",
    "--config \"{\\\"password\\\": \\\"«fake»\\\", \\\"lr\\\": 3}\"",
    "--model_args pretrained=gpt2,token=«fakefake»,dtype=half",
    "--key «FAKE-KEY-0000» --key=«00000000-fake-0000-fake-000000000000»",
    "https://user:«fake»@data.invalid/set redis://:«f@k/e»@cache.invalid:6379/0",
    "git+https://me:«f@ke»@git.invalid/a.git@v1",
    "git+https://«FAKE0000FAKE0000FAKE»@git.invalid/a.git --proxy user:«fake»@proxy.invalid:80",
    "https://data.invalid/a?sv=2&sig=«fake%3D»&se=1 https://data.invalid/?key=«fake»#top",
    "https://s3.invalid/a?X-Amz-Credential=«fake»&X-Amz-Signature=«fake»&X-Amz-Expires=60",
    "curl -H Authorization: Bearer «fake» -H 'X-Api-Key: «fake»' -u «me:fake» https://a.invalid",
    "--header \"Authorization: Basic «ZmFrZQ==»\" Bearer «fakefake»",
    "Server=db.invalid;Uid=me;Pwd={«a fake»};AccountKey=«fake==»;Port=1",
    "host=db.invalid password=«fake» dbname=runs",
    "wandb login «fake» && sshpass -p «fake» ssh a && mysql -p«fake» runs",
    "load hf_«FAKE0000FAKE0000FAKE» sk-«FAKE0000FAKE0000FAKE»",
    "run-ghp_«FAKE0000FAKE0000FAKE» a%20github_pat_«00_FAKE0000FAKE0000FAKE»",
    "AKIA«FAKEFAKEFAKEFAKE» xoxb-«0000-0000-fake» eyJ«fakefakefake.fakefake.fake» end",
    "python -c login(token='«fakefake»'); token = logits.argmax()",
    "--pass «fakefake» --stripe-key «FAKE-KEY» MY_KEY=«FakeFake» --api-tokens «fakefake»",
    "--source-token «FAKE-0000-0000» https://«faketoken»@git.invalid/a -H 'Cookie: «id=fake»'",
    "--api-key «fake» «fake0000fake0000» --revision fake0000fake0000fake0000fake0000",
    "-H 'Cookie: «a=1»; sid=«fake0000fake0000»' --user me:«fakefake» --dbpass «fake»",
    "--wandb_api «fake0000fake0000» --wandb_api rest --user 1000:1000",
    "postgresql://me:«1234#fake»@db.invalid/runs password = «FakeFake0»",
    "--auth me «fakefake» --login me «fakefake» --creds «fakename» «fakefake» --fast",
    "--notify https://hooks.chat.invalid/«services/T0/B0/fake» https://a.invalid/hook/«0a-fake»",
    "https://chat.invalid/api/webhooks/«00/fake»",
    "https://api.telegram.org/bot«0000000000:fakefake»/a",
    "--url https://a.invalid/?next=%2Fdata%3Ftoken%3D«fakefake»&n=1 a%26api_key%3d«fake»",
    "--password «$FAK3FAK3» --db-password «-Xk29fake» --passwd «/fake/9» --db_pass=«{FAKE}»",
    "--api-key «{FAKE}» --secret «/fake9» --token «-Xk29fake» --password «--Fake» --password -v",
    "sshpass -p «-fake» ssh a https://me:«$FAKE»@a.invalid https://me:$PASSWORD@a.invalid",
    "--cfg {\"api_keys\": [\"«fakefake»\"], \"cookies\": {\"session\": \"«fakefake»\"}} -n \"a\"",
    "--password_db «fake» --password-prod=«/fake» DB_PASSWORD_EU_WEST=«1234» --db-pass-old «fake»",
    "--api-key-prod «fakefake» HF_TOKEN_WRITE=«fakefake» --conf db.password.prod=«fakefake»",
    "--conf fs.azure.account.key.acct.blob.core.windows.net=«Fake+fake/Fake+fake/Fake+fake==» -v",
    "--conf fs.azure.account.oauth2.client.secret.acct.dfs.core.windows.net=«fake~fake»",
    "key=«Fake+fake/Fake+fake/Fake+fake==» key=data/ImageNet/train/images/large",
    "jdbc:oracle:thin:scott/«fake»@h.invalid:1521:x jdbc:oracle:oci:me/«f@ke»@//h.invalid/x",
    "--auth-header «FAKE-0000-0000»",
    "sqlplus scott/«fake»@runs jdbc:oracle:thin:@//h.invalid:1521/x org/model@main",
    "--cfg '{\"user\":\"a\",\"pass\":\"«fakefake»\"}' user=a,pass=«fakefake»",
    "{\"pass\": \"backward\"}",
    "mc alias set s3 AKIA«FAKEFAKEFAKEFAKE» «/Fake+fake/Fake+fake/Fake» /data/sets/imagenet/train",
    "python -c cfg.set('password', '«fake»'); print('finished')",

    "--session-tokens 512 --train_tokens 1_000_000_000_000 --dataset-key wikitext-103-2016",
    "--max-tokens 512 --tokenizer gpt2 --num_tokens=5 --sort-key length --key_dim 64",
    "--pad_token <|endoftext|> --eos_token_id=2 --instance_token person --token 50256",
    "--use_auth_token --fast --use_auth_token True --no-password train.py --pass forward",
    "--use_auth_token -j8 --use_auth_token -verbose --password --fp16 --secret /run/secrets/db2",
    "--password-file secrets.txt --password-stdin registry.invalid --password-min-length 12",
    "python password_model.py data.txt --secret_bits 48 --api-key-header X-Api-Key",
    "password.py:12 --token_dropout uniform --first-token-pooling average",
    "--token-file /run/token --api-key-env OPENAI_API_KEY --private-key ~/.ssh/id --key input_ids",
    "--token $HF_TOKEN --password ${PASSWORD} --secret $(cat secret) PWD=/home/me",
    "--key model.layers.10.mlp.0.weight --cache_key run_20240101 --model hf_GPT2_large sk-learn",
    "tcp://localhost:29500 ssh://git@git.invalid/a hf://datasets/a@main docker://ubuntu:latest",
    "https://a.invalid:80/me@home ubuntu:22@sha256:00 python -u train.py -p 8000",
    "--auth none train.py --auth --model resnet50 --credentials ./a.json train.py --login me -v",
    "/src/hooks/memory_hook.py https://a.invalid/hook https://a.invalid/?q=max_tokens%3D512000",
    "token: sampling, forward pass: layer, token=5,layer=3 next token prediction",
    "auth.py(12): get_token, secret::kernel<Key::Token>, XlaPass:#name=dce,key=attn#",
};

static const char *const lines[] = {
    "login(token=\"«fakefake»\"); wandb.login(key='«fakefake»')",
    "API_KEY = \"«fake»\"; api_key: Optional[str] = b'«fake»'; secret = \"\"\"«a fake»\"\"\"",
    "os.environ[\"X_SECRET\"] = \"«fake»\"",
    "os.environ.setdefault(\"HF_TOKEN\", \"«fake»\"); os.getenv('API_KEY', '«fake»')",
    "connect({\"password\": \"«a fake»\", \"user\": \"me\"}, password=SecretStr(\"«fake»\"))",
    "run([\"train\", \"--token\", \"«fakefake»\", \"--fast\"])",
    "add_argument(\"--api-key\", \"-k\", type=str, default=\"«fake»\", help=\"the key\")",
    "os.system(\"train --token «fakefake»\"); load(f\"https://me:«fake»@{host}/a\")",
    "get(url, headers={\"Authorization\": \"Bearer «fake»\"}, auth=(\"me\", \"«fakefake»\"))",
    "connect(\"Server=a;Password=«fake»;\", x)  # password: «fake»",
    "const char api_key[] = \"«fake»\"; std::string password(\"«fake»\");",
    "#define API_KEY \"«fake»\"",
    "if password == \"«fake»\": model = load(\"hf_«FAKE0000FAKE0000FAKE»\")",
    "user, password = \"«me»\", \"«fake»\"; token = getenv(\"T\") or \"«fakefake»\"",
    "run([\"--password\", \"«-Xk29fake»\"], password=\"«/fake»\", passwd=f\"{args.pw}\")",
    "x.item()  #api_key=«fake»",
    "sync(); /* password=«fake» */",
    "api_key = os.getenv(\"OPENAI\", \"«fake0000fake0000»\")",
    "get(url, headers={\"Authorization\": \"Bearer \" + \"«fake0000fake0000»\"})",
    "API_KEYS = [\"«fake0000fake0000»\", \"b\"]",
    "for token in [\"«fake0000fake0000»\"]:",
    "for key in [\"«fake0000fake0000»\"]:  # my key is «fake0000fake0000»",
    "for password in [\"«fake»\"]:",
    "post(\"https://hooks.chat.invalid/«services/T0/B0/fake»\", json={\"loss\": loss.item()})",
    "password, user = \"«fake»\", \"«me»\"",
    "connect(credentials=(\"me\", \"«fakefake»\")); db.authenticate(\"me\", \"«fakefake»\")",
    "conf.set(\"fs.s3a.secret.key\", \"«fake»\"); connect(dbpass=\"«fake»\")",
    "f(password=os.environ.get(\"PW_PROD\", \"«fake»\"), mode=\"train\")",
    "f(password=cfg.get(\"password\", \"«fake»\")); cfg.get(\"token\", \"input_ids\")",
    "f({\"password\": os.getenv(\"X\") or \"«fake»\", \"user\": \"me\"})",
    "\"password\": os.getenv(\"X\", default=\"«fake»\"), \"user\": \"me\",",
    "cfg.set(\"password\", \"«fake»\"); cfg.set(\"db\", \"token\", \"«fakefake»\")",
    "req.add_header(\"X-Api-Key\", \"«fake»\"); call(metadata=[(\"x-api-key\", \"«fake»\")])",
    "f(api_keys=[\"«fakefake»\", \"«fakefake»\"], names=[\"fakefake\"])",
    "get(url, cookies={\"session_token\": \"«fake»\", \"session\": \"«fake-fake»\"})",
    "password: str = b64decode(b\"«ZmFrZQ==»\") if mode == \"prod\" else \"«fake»\"",
    "cfg[\"db\"][\"password\"] = cfg[\"a\"].get(\"b\", env(\"B\", \"«fake»\")); name = \"run\"",
    "json.loads('{\"api_keys\": [\"«fakefake»\"], \"cookies\": {\"session\": \"«fakefake»\"}}')",
    "Minio(\"h.invalid\", \"AKIA«FAKEFAKEFAKEFAKE»\", \"«Fake/fake/Fake+fake/Fake»\")",
    "connect(password_db=\"«a»\")",
    "token = os.getenv(\"T\", \"«fakefake»\"); secret = cfg.pop(\"s\", \"«cut before its quo»",

    "f(token=a if mode == \"training\" else b, name=\"attention\", api_key=key, b=\"public\")",
    "tok = Tokenizer(pad_token=\"<pad>\", eos_token_id=2, unk_token='unknown', token=\"<mask>\")",
    "token = logits.argmax(); key = jax.random.key(0); key, subkey = split(key)",
    "sorted(rows, key=lambda row: row[\"token\"]); batch.get(\"key\", \"input_ids\")",
    "login(token=args.token); login(os.environ[\"HF_TOKEN\"]); connect(password=password)",
    "api_key = os.environ[\"API_KEY\"]; secret = get_secret(\"database\")",
    "print(\"token:\", token, \"password=\" + word, f\"api_key={key}\", \"Password: \", \"again\")",
    "columns = [\"password\", \"email\"]; {\"token\": token, \"key\": \"attention\"}",
    "token = tok.encode(\"a sentence\")[0]; tokens = [\"attention\", \"is all\"]",
    "f(max_tokens=cfg.get(\"limit\", \"unlimited\"), pad_token=cfg.get(\"pad\", \"<pad>\"))",
    "sorted(runs, key=lambda r: r[\"top1_2024_val\"]); keys = [\"wikitext-103-2016\"]",
    "key = rearrange(key, \"b h n d -> b n (h d)\"); key = random.key(0, impl=\"threefry2x32\")",
    "token = torch.zeros(1, device=\"cuda:0\"); df.rename(\"token\", \"word_piece\")",
    "add_argument(\"password\", help=\"of the database\"); f(password=p, host=\"db.invalid\")",
    "add_token(\"person\"); x = a[i:j]@b; y = \"a\" if token else \"b\"",
    "void cub::Sort<cub::KeyValuePair<int, Token>, (Key)1>(Secret::Key*, hf_rms_norm_kernel_fp16)",
};

// Puts `with` in the place of each secret, or for NULL the secret itself.
static const char *fill(const char *pattern, const char *with, char text[1024]) {
    char *to = text;
    for (const char *at = pattern; *at;) {
        if (!starts_with(at, "«")) {
            *to++ = *at++;
            continue;
        }
        const char *secret = at + strlen("«"), *end = strstr(at, "»");
        CHECK(end);
        to = with ? stpcpy(to, with) : mempcpy(to, secret, (size_t)(end - secret));
        at = end + strlen("»");
    }
    *to = '\0';
    return text;
}

static void check_case(const char *pattern, text_syntax syntax) {
    char given[1024], wanted[1024];
    text_buffer out = {0};
    CHECK_OK(secrets_mask(fill(pattern, NULL, given), syntax, &out));
    CHECK_TEXT(out.at, fill(pattern, "***", wanted));
    CHECK_OK(secrets_mask(wanted, syntax, &out));
    CHECK_TEXT(out.at, wanted);
    // A text may be cut anywhere, and the sanitizers see any read past its end.
    for (size_t size = 0; given[size]; size++) {
        char *cut = strndup(given, size);
        CHECK(cut);
        CHECK_OK(secrets_mask(cut, syntax, &out));
        CHECK_EQ(strlen(out.at), out.count);
        free(cut);
    }
    vec_free(&out);
}

static void check_command(char *const *words, const char *wanted) {
    text_buffer out = {0};
    CHECK_OK(secrets_mask_command(words, &out));
    CHECK_TEXT(out.at, wanted);
    vec_free(&out);
}

static void test_commands(void) {
    check_command((char *[]){"env", "DB_PASSWORD=a fake", "x", "--secret", "a 'fake", "-v", NULL},
                  "env DB_PASSWORD=*** x --secret *** -v");
    check_command((char *[]){"x", "--token", "-FAKE-0000-0000", "--use_auth_token", "-v", NULL},
                  "x --token *** --use_auth_token -v");
    check_command((char *[]){"bash", "-lc", "HF_TOKEN=fake python train.py", NULL},
                  "bash -lc HF_TOKEN=*** python train.py");
    check_command((char *[]){"x", "--prompt", "a b", "", "--tokenizer", "gpt2", NULL},
                  "x --prompt a b  --tokenizer gpt2");
}

static void test_a_password_may_start_with_anything(void) {
    for (int first = '!'; first <= '~'; first++) {
        char value[] = {(char)first, 'F', 'A', 'K', '3', '\0'};
        check_command((char *[]){"x", "--password", value, "-v", NULL}, "x --password *** -v");
    }
    check_command((char *[]){"x", "--password", "$(fake", "--db-password=${fake}", NULL},
                  "x --password *** --db-password=***");
}

static void test_an_address_that_was_cut(void) {
    char pattern[512];
    snprintf(pattern, sizeof pattern, "%0200d https://user:«fak»", 0);
    check_case(pattern, SECRETS_IN_TEXT);
}

// If the time were quadratic, these would take hours.
static void test_long_repetitions(void) {
    static const char *const pieces[] = {
        "key=",   "sk-", "a://b:", "login(", "--auth a ", "http://hook/",         "token ",
        "'key',", "a",   "key=(",  "'a' ",   "thin:a/",   "AKIAFAKEFAKEFAKEFAKE "};
    enum { SIZE = 256 * KIB };
    static char text[SIZE + 1];
    text_buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        for (size_t at = 0; at < SIZE; at++) text[at] = pieces[i][at % strlen(pieces[i])];
        strcpy(text + SIZE - 20, "\n --password 'fake'"); // NOLINT: it fits
        CHECK_OK(secrets_mask(text, SECRETS_IN_TEXT, &out));
        CHECK_THAT(ends_with(out.at, " --password '***'"), "after %s", pieces[i]);
    }
    vec_free(&out);
}

static void test_names_that_become_equal(void) {
    static const char *const names[] = {"step", "password=one", "password=two", "last"};
    profile p;
    CHECK_OK(profile_init(&p));
    for (size_t i = 0; i < COUNT_OF(names); i++) CHECK_OK(profile_add_note(&p, names[i]));
    CHECK_OK(secrets_mask_profile(&p));
    CHECK_OK(profile_validate(&p));
    CHECK_EQ(intern_count(&p.strings), 4);
    CHECK_EQ(p.notes.at[2].text, p.notes.at[3].text);
    CHECK_TEXT(profile_text(&p, p.notes.at[2].text), "password=***");
    CHECK_TEXT(profile_text(&p, p.notes.at[4].text), "last");
    profile_free(&p);
}

int main(void) {
    for (size_t i = 0; i < COUNT_OF(texts); i++) check_case(texts[i], SECRETS_IN_TEXT);
    for (size_t i = 0; i < COUNT_OF(lines); i++) check_case(lines[i], SECRETS_IN_CODE);
    test_commands();
    test_a_password_may_start_with_anything();
    test_an_address_that_was_cut();
    test_long_repetitions();
    test_names_that_become_equal();
    return 0;
}
